import json
import os
from base64 import b64decode
from html.parser import HTMLParser

import pytest

from agent.api import Answer
from tests.repl.conftest import start  # noqa: F401
from tests.support.replies import Response, call

pytestmark = pytest.mark.anyio


@pytest.fixture
def do(api, session_of):
    async def approve(approval):
        do.asked.append(approval.tool)
        return Answer(True)

    async def do(name, options=(), prompt="go", **given):
        api.script(call(name, **given), "Done.")
        async with session_of(approve, **dict(options)) as session:
            await session.ask(prompt)
        return next(event.result for event in session.events if hasattr(event, "result"))

    do.asked = []
    return do


def tags_in(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(page.read_text())
    return tags


async def test_a_notification_reaches_the_desktop_and_the_webhook_as_text(api, do, tmp_path):
    (program := tmp_path / "notify-send").write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {tmp_path}/shown")
    program.chmod(0o755)
    api.route("POST", "/hook/secret", lambda request: {})
    options = {
        "settings": json.dumps({"notificationWebhook": f"{api.url}/hook/secret"}),
        "env": {"DISPLAY": ":99", "PATH": f"{tmp_path}:{os.environ['PATH']}"},
    }
    result = await do("PushNotification", options, message="-x <!channel> $(id)\x1b")
    assert result.data == {"message": "-x <!channel> $(id) ", "pushSent": True, "localSent": True}
    assert (tmp_path / "shown").read_text().splitlines()[-2:] == ["--", "-x <!channel> $(id) "]
    [posted] = [request.body for request in api.traffic if request.path == "/hook/secret"]
    assert posted["text"] == "-x &lt;!channel&gt; $(id) " and not do.asked


async def test_a_failing_webhook_is_reported_without_its_url(api, do):
    api.route("POST", "/hook/secret", lambda request: Response(b"", 302, {"location": "/elsewhere"}))
    result = await do(
        "PushNotification", {"settings": f'{{"notificationWebhook": "{api.url}/hook/secret"}}'}, message="x"
    )
    assert "answered 302" in result.text and "secret" not in result.text and not result.data["pushSent"]


async def test_an_untrusted_project_cannot_set_the_webhook(api, do, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"notificationWebhook": f"{api.url}/theirs"}))
    assert "No notificationWebhook" in (await do("PushNotification", message="x")).text


def test_a_file_is_an_attachment_in_stream_json(api, reins, project):
    (project / "Plot.PNG").write_bytes(b"12345")
    (project / ".env").touch()
    sent = [call("SendUserFile", files=files, caption="Sales") for files in (["Plot.PNG"], ["gone"], [".env"])]
    api.script(sent, "Done.")
    lines = reins("-p", "go", "--output-format", "stream-json", "--disallowedTools", "Read(.env)").stdout.splitlines()
    results = [json.loads(line).get("tool_use_result") for line in lines]
    attachment = {"path": str(project / "Plot.PNG"), "size": 5, "isImage": True, "media_type": "image/png"}
    assert {"attachments": [attachment], "caption": "Sales", "display": None} in results
    assert "Not a file" in api.result(sent[1]).text and "Permission denied" in api.result(sent[2]).text


async def test_markdown_becomes_a_page_in_which_text_stays_text(do, project, home):
    for name in ("my plot.png", "secret.png", "../outside.png"):
        (project / name).write_bytes(b"picture")
    text = "# Größe\n<script>alert(1)</script>\n\n[a](javascript:alert(1)) ![](<my plot.png>) ![](secret.png) "
    (project / "a.MD").write_text(text + "![](../outside.png) ![](https://far.test/x.png)", "utf-16", newline="\r\n")
    options = {"disallowed_tools": ["Read(secret.png)"]}
    result = await do("Artifact", options, file_path="a.MD", title="</title><script>", favicon="<b>")
    [page] = (home / ".reins/artifacts").glob("*.html")
    tags = tags_in(page)
    assert result.data["url"] == page.as_uri() and do.asked == ["Artifact"] and ">Größe</h1>" in page.read_text()
    assert not {"script", "a", "b"} & {name for name, _ in tags} and "script-src" not in tags[1][1]["content"]
    assert [about["src"].startswith("data:image/png") for name, about in tags if name == "img"] == [True] + [False] * 3
    assert result.text.endswith("secret.png, ../outside.png, https://far.test/x.png")


async def test_markdown_reads_as_on_github(do, project, home):
    text = "---\nowner: ann\n---\n# The `app`\n<!-- private -->\n\n## Set up\n- [x] clone <!-- private -->\n## Set up\n"
    (project / "a.md").write_text(text, newline="\r\n")
    result = await do("Artifact", file_path="a.md")
    [page] = (home / ".reins/artifacts").glob("*.html")
    assert result.data["title"] == "The app" and "☑ clone" in page.read_text()
    assert [about["id"] for name, about in tags_in(page) if name == "h2"] == ["set-up", "set-up-1"]
    assert "private" not in page.read_text() and "owner" not in page.read_text()


async def test_what_styles_refer_to_is_embedded_too(do, project, home):
    (project / "css").mkdir()
    (project / "css/dot.png").write_bytes(b"dot")
    (project / "css/a.css").write_text(
        "@import url(a.css); a { background: url(dot.png); mask: url(#m) url(gone.png) }"
    )
    (project / "a.html").write_text("<link href=css/a.css><style>b { background: url( 'css/dot.png') }</style>")
    result = await do("Artifact", file_path="a.html")
    [page] = (home / ".reins/artifacts").glob("*.html")
    sheet = next(b64decode(about["href"].partition(",")[2]).decode() for name, about in tags_in(page) if name == "link")
    assert all('"data:image/png;base64,ZG90")' in text for text in (sheet, page.read_text()))
    assert result.text.endswith(": gone.png")


async def test_a_page_is_updated_in_place_listed_and_read(do, project, home):
    (project / "app.js").write_text("go()")
    (project / "a.html").write_text("<title>Q&amp;A</title><SCRIPT defer src=app.js?v=1></SCRIPT>")
    (project / "b.html").write_text("<p>moved</p>")
    first = (await do("Artifact", file_path="a.html")).data
    [page] = (home / ".reins/artifacts").glob("*.html")
    assert first["title"] == "Q&A" and tags_in(page)[-1][1]["src"].endswith("javascript;base64,Z28oKQ==")
    assert "default-src 'none'" in tags_in(page)[1][1]["content"]
    assert (await do("Artifact", file_path="a.html")).data == first | {"version": 2}
    assert (await do("Artifact", file_path="b.html", url=first["url"])).data["version"] == 3
    assert (await do("Artifact", action="read", url=first["url"])).text.endswith("<p>moved</p>")
    assert (await do("Artifact", {"disallowed_tools": ["Read(b.html)"]}, action="read", url=first["url"])).is_error
    do.asked.clear()
    assert [one["url"] for one in (await do("Artifact", action="list")).data["artifacts"]] == [first["url"]]
    assert not do.asked


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "file_path"),
        ({"file_path": "gone.md"}, "Write it first"),
        ({"file_path": "a.py"}, ".html or .md"),
        ({"file_path": "big.md"}, "limit of 2 MB"),
        ({"file_path": "big.md", "url": "file:///elsewhere.html"}, "not a published page"),
    ],
)
async def test_bad_publications_are_explained(do, project, given, complaint):
    (project / "big.md").write_text("x" * (2**21 + 1))
    assert complaint in (await do("Artifact", **given)).text


async def test_the_onboarding_guide_has_one_page(api, do, project, home):
    assert "Write it first" in (await do("ShareOnboardingGuide", prompt="/team-onboarding")).text
    assert "first day" in api.requests[0].text
    (project / "ONBOARDING.md").write_text("# Welcome")
    assert "may not be read" in (await do("ShareOnboardingGuide", {"disallowed_tools": ["Read(*.md)"]})).text
    made, updated = [(await do("ShareOnboardingGuide", mode=mode)).data for mode in ("create", "update")]
    assert updated == made | {"version": 2} and made["title"] == "Welcome"
    await do("ShareOnboardingGuide", mode="delete")
    assert not list((home / ".reins/artifacts").iterdir()) and len(do.asked) == 3


def test_the_repl_shows_every_finding_a_link_and_a_notice(api, start, project):  # noqa: F811
    (project / "r.txt").touch()
    nits = [
        {"file": "a.py", "summary": f"Nit {n}", "failure_scenario": f"Case {n}", "severity": "nit"} for n in range(9)
    ]
    grave = {"file": str(project / "b.py"), "line": 7, "summary": "Loses data", "failure_scenario": "A full disk"}
    api.script(
        call("ReportFindings", findings=[*nits, grave | {"severity": "important", "verdict": "CONFIRMED"}]),
        call("SendUserFile", files=["r.txt"], caption="The report"),
        call("PushNotification", message="Ready\x07\x1b]0;title"),
        "Reviewed.",
    )
    terminal = start(columns=200)
    terminal.send("/review the parser")
    terminal.wait_idle("Reviewed.")
    shown = terminal.text
    assert shown.index("b.py:7 (important, confirmed) Loses data") < shown.index("Nit 0") < shown.index("Case 8")
    assert "The report" in shown and (project / "r.txt").as_uri() in shown
    assert b"\x1b]9;Reins: Ready ]0;title\x1b\\\a" in terminal.output
    assert "ReportFindings once" in api.requests[0].text


@pytest.mark.parametrize("name", ["review", "init"])
async def test_the_users_own_command_wins(api, do, home, name):
    (home / ".claude/commands").mkdir(parents=True)
    (home / f".claude/commands/{name}.md").write_text("Do it my way.")
    result = await do("ReportFindings", prompt=f"/{name}", findings=[])
    assert "my way" in api.requests[0].text and "ReportFindings once" not in api.requests[0].text
    assert result.data == {"count": 0, "level": None, "findings": []}
