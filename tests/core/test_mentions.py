"""Where an `@path` starts and ends."""

import re

import pytest

pytestmark = pytest.mark.anyio
NAMES = ("docs/plan.md", "计划.md", "计划", "a.md", "caf", "9.41\u202fAM.txt", "example.com")


@pytest.mark.parametrize(
    ("prompt", "attached"),
    [
        ("先看一下，@docs/plan.md，然后告诉我风险", ["docs/plan.md"]),
        ("比较@计划.md和@a.md的区别，再看@a.md。", ["计划.md", "a.md"]),
        ("「@a.md#L1」を読んで", ["a.md"]),
        ("@a.md를 읽고\u3000@计划。", ["a.md", "计划"]),
        ("(@a.md), or @9.41\u202fAM.txt?", ["a.md", "9.41\u202fAM.txt"]),
        ("@a.md.bak @café @计划书 me@example.com josé@example.com `@a.md`", []),
    ],
)
async def test_mentions_in_prose(api, session_of, project, prompt, attached):
    (project / "docs").mkdir()
    for name in NAMES:
        (project / name).write_text("text\n")
    api.script("Done.")
    async with session_of() as session:
        await session.ask(prompt)
    assert re.findall(rf"The user mentioned {project}/(.*?)\. Read gave", api.requests[0].text) == attached
