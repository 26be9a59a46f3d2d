"""A long result that repeats is sent as a difference, and the model can always rebuild it."""

import json
import random
import re
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from agent.core.events import CallFinished
from tests.support.conversation import blocks, of_type
from tests.support.replies import call

pytestmark = pytest.mark.anyio
SOURCE = "".join(f"value_{number} = {number} * 1000\n" for number in range(300))
ALLOWED = {"allowed_tools": ["Bash", "Edit", "Write"]}


def read(**more):
    return call("Read", file_path="a.py", **more)


def is_short(result):
    return result.text.startswith("[Repeated call: ")


@pytest.fixture(autouse=True)
def source(isolation, project):
    (project / "a.py").write_text(SOURCE)
    return project / "a.py"


async def run(api, session, *calls):
    """One turn with a reply for each call. Gives what the model was sent for the last."""
    api.script(*calls, "Done.")
    assert (await session.ask("go")).text == "Done."
    return api.result(calls[-1])


async def test_a_file_read_again_is_unchanged_and_an_insertion_is_one_hunk(api, session_of, source):
    async with session_of() as session:
        await run(api, session, read())
        source.touch()
        assert "unchanged" in (await run(api, session, read())).text
        source.write_text(SOURCE.replace("value_100 ", "inserted = 1\nvalue_100 "))
        changed = (await run(api, session, read())).text
    assert "@@ -98,6 +98,7 @@" in changed and "\n+inserted = 1\n" in changed and len(changed) < 500


async def test_asking_again_at_once_gives_the_whole(api, session_of):
    calls = [read(), read(), read()]
    async with session_of() as session:
        await run(api, session, *calls)
    first, second, third = map(api.result, calls)
    assert is_short(second) and third.text == first.text


async def test_asking_again_gives_the_whole_of_a_file_that_keeps_changing(api, session_of, source):
    calls = [read(), read(), read()]

    def after_a_change(sent):
        source.write_text(f"{source.read_text()}one more\n")
        return calls[len(sent.results)]

    api.script(*[after_a_change] * 3, "Done.")
    async with session_of() as session:
        await session.ask("go")
    assert [is_short(api.result(used)) for used in calls] == [False, True, False]


async def test_what_was_never_shown_is_not_called_unchanged(api, session_of):
    limits = {"CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "1000", "BASH_MAX_OUTPUT_LENGTH": "5000"}
    async with session_of(env=limits, **ALLOWED) as session:
        page = await run(api, session, read(), read())
        output = await run(api, session, *[call("Bash", command="cat a.py") for _ in range(2)])
    assert is_short(page) and "PARTIAL view" in page.text
    assert is_short(output) and "Too long to show" in output.text and "\n+" in output.text


async def test_equal_calls_in_one_reply_are_whole_because_they_may_end_in_any_order(api, session_of):
    twins = [read(), read()]
    async with session_of() as session:
        after = await run(api, session, read(), twins, read())
    assert not any(map(is_short, [*map(api.result, twins), after]))


async def test_a_long_range_of_what_was_read_is_unchanged_and_a_short_one_is_sent(api, session_of):
    calls = [read(), read(offset=50, limit=200), read(offset=50, limit=200), read(offset=50, limit=20)]
    async with session_of() as session:
        await run(api, session, *calls)
    assert [is_short(api.result(used)) for used in calls] == [False, True, False, False]
    assert "lines 50-249" in api.result(calls[1]).text


async def test_a_command_shows_what_differs_its_status_and_its_ending(api, session_of, source):
    def command():
        return call("Bash", command="cat a.py; ! grep -q broken a.py")

    async with session_of(**ALLOWED) as session:
        await run(api, session, command())
        source.write_text(SOURCE.replace("value_7 ", "broken "))
        result = await run(api, session, command())
        whole = Path(re.search(r"It is in (.*)\]", result.text)[1])
        saved = await run(api, session, call("Read", file_path=str(whole)))
    assert result.is_error and "[It failed: Exit code 1]" in result.text and "+broken = 7" in result.text
    assert result.text.endswith("value_298 = 298 * 1000\nvalue_299 = 299 * 1000") and "value_150" not in result.text
    assert "value_150" in saved.text and "broken" in saved.text


async def test_events_and_hooks_get_the_true_result(api, session_of, project):
    hook = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "cat > seen.json"}]}]}}
    async with session_of(settings=json.dumps(hook)) as session:
        assert is_short(await run(api, session, read(), read()))
    finished = [event for event in session.events if isinstance(event, CallFinished)]
    assert finished[1].result.content == finished[0].result.content
    assert json.loads((project / "seen.json").read_text())["tool_response"]["file"]["content"] == SOURCE[:-1]


async def test_a_resume_goes_by_what_the_conversation_still_holds(api, session_of):
    async with session_of() as session:
        await run(api, session, read())
    async with session_of(continue_latest=True) as session:
        assert is_short(await run(api, session, read()))
        api.script("The summary.")
        await session.compact()
    async with session_of(continue_latest=True) as session:
        assert not is_short(await run(api, session, read()))


async def test_another_agent_gets_the_whole(api, session_of):
    theirs = read()
    agent = call("Agent", description="Look", prompt="Read a.py", subagent_type="Explore", run_in_background=False)
    api.script(read(), agent, theirs, "Seen.", "Done.")
    async with session_of() as session:
        await session.ask("go")
    assert "value_299" in api.result(theirs).text


@pytest.mark.parametrize(
    "options",
    [
        {"settings": '{"shortenRepeats": false}'},
        {"env": {"CLAUDE_CODE_EXTRA_BODY": '{"context_management": {}}'}, "betas": ["context-management-2025-06-27"]},
    ],
)
async def test_it_is_off_by_a_setting_and_where_the_server_may_clear_results(api, session_of, options):
    async with session_of(**options) as session:
        assert not is_short(await run(api, session, read(), read()))


# The property: a reader who has only the latest request can tell what each call truly gave.


def rebuilt(request):
    """The text of every result, by id. Read's lines come without their numbers."""
    content = [block for message in request.messages for block in blocks(message["content"])]
    calls = {block["id"]: block for block in of_type(content, "tool_use")}
    last, texts = {}, {}
    for result in request.results:
        used = calls[result.id]
        key = used["name"], json.dumps(used["input"], sort_keys=True)
        if span := re.match(r"\[Repeated call: lines (\d+)-(\d+) are unchanged", result.text):
            whole = last["Read", json.dumps({"file_path": used["input"]["file_path"]})]
            lines = whole[int(span[1]) - 1 : int(span[2])]
        elif is_short(result):
            lines = patched(last[key], result.text.split("\n")[1:], used["input"].get("offset", 1))
        else:
            lines = result.text.split("\n")
            lines = [line.partition("\t")[2] for line in lines] if used["name"] == "Read" else lines
        last[key], texts[result.id] = lines, "\n".join(lines)
    return texts


def patched(old, diff, first):
    new, at = [], 0
    for line in diff:
        if hunk := re.match(r"@@ -(\d+),\d+ \+(\d+),", line):
            new, at = new + old[at : int(hunk[1]) - first], int(hunk[1]) - first
            assert len(new) == int(hunk[2]) - first
        elif line.startswith("[It "):
            break
        elif line[0] == "+":
            new.append(line[1:])
        else:
            assert old[at] == line[1:]
            new, at = new + [line[1:]] * (line[0] == " "), at + 1
    return new + old[at:]


ODD_LINES = ["", "}", "    pass", "@@ -1,2 +1,2 @@", "-minus", "+plus", "7\tseven", "é日本\u2028語", "[It ends:]", "\t"]


def changed_outside(path, dice):
    lines = path.read_bytes().decode().replace("\r\n", "\n").split("\n")[:-1]
    for _ in range(dice.choice([1, 1, 3, 80])):
        at = dice.choice([0, len(lines), dice.randrange(len(lines))])
        lines[at : at + dice.randrange(3)] = dice.choices([*ODD_LINES, f"new_{dice.random()}"], k=dice.randrange(4))
    ending = dice.choice(["\n", "\n", "\r\n"])
    path.write_bytes("".join(line + ending for line in lines).encode())


@pytest.mark.parametrize("seed", range(6))
async def test_the_model_can_rebuild_every_file_from_what_it_was_sent(api, session_of, project, seed):
    dice, paths, shortened = random.Random(seed), [project / "a.py", project / "b.py"], 0
    paths[1].write_text(SOURCE.upper())
    api.rules = None  # Checking each of these long requests would take most of the time.

    def look(path):
        """A call, and the text that it must give."""
        lines = path.read_bytes().decode().replace("\r\n", "\n").split("\n")[:-1]
        return dice.choice(
            [
                (call("Read", file_path=path.name), "\n".join(lines)),
                (call("Read", file_path=path.name), "\n".join(lines)),
                (call("Read", file_path=path.name, offset=20, limit=200), "\n".join(lines[19:219])),
                (call("Bash", command=f"cat {path.name}; echo end"), "\n".join([*lines, "end"])),
            ]
        )

    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(session_of(**ALLOWED))
        await run(api, session, read())
        for _ in range(60):
            path = dice.choice(paths)
            match dice.choices(["look", "edit", "outside", "compact", "rewind", "resume"], [24, 4, 6, 1, 1, 1])[0]:
                case "look":
                    looks = [look(dice.choice(paths)) for _ in range(dice.choice([1, 1, 3]))]
                    api.script([used for used, _ in looks], "Done.")
                    await session.ask("look")
                    texts = rebuilt(api.requests[-1])
                    assert [texts[used["id"]] for used, _ in looks] == [truth for _, truth in looks]
                    shortened += sum(is_short(api.result(used)) for used, _ in looks)
                case "edit":
                    old = dice.choice(re.findall(r"(?i)value_\d+ =", path.read_text()))
                    edit = call("Edit", file_path=path.name, old_string=old, new_string=f"one = 1\nedited_{old}")
                    assert not (await run(api, session, call("Read", file_path=path.name), edit)).is_error
                case "outside":
                    changed_outside(path, dice)
                case "compact" if session.history.has_replies:
                    api.script("The summary.")
                    await session.compact()
                case "rewind" if prompts := [entry for entry in session.history.entries if entry.is_prompt]:
                    session.history.rewind(dice.choice(prompts).uuid)
                case "resume":
                    await stack.aclose()
                    session = await stack.enter_async_context(session_of(continue_latest=True, **ALLOWED))
    assert shortened >= 10
