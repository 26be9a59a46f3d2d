import json
import os
import re

import pytest

from agent.core.session_index import project_folder
from agent.features.instructions.files import InstructionFiles
from agent.settings import places
from agent.settings.load import Overrides, load_config
from tests.support.replies import call


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Names start from the folder that holds `home`, `project` and `managed`."""
    monkeypatch.setattr(places, "MANAGED", tmp_path / "managed")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def start(project, write):
    def start(cwd=project, settings=None, **overrides):
        config = load_config(cwd, os.environ, Overrides(settings=json.dumps(settings or {}), **overrides))
        return InstructionFiles(config, config.policy)

    return start


def marks(text):
    return re.findall(r"=(\w+)=", text)


def test_the_hierarchy_runs_from_general_to_particular(write, start):
    names = [
        "managed/CLAUDE.md",
        "home/.claude/CLAUDE.md",
        "home/.claude/rules/a.md",
        "home/.reins/AGENTS.md",
        "CLAUDE.md",
        "project/CLAUDE.md",
        "project/AGENTS.md",
        "project/.claude/CLAUDE.md",
        "project/.claude/rules/deep/b.md",
        "project/CLAUDE.local.md",
    ]
    write({name: f"={n}=" for n, name in enumerate(names)} | {"project/sub/CLAUDE.md": "=later="})
    assert marks(start().opening()) == list("0123456789")
    assert marks(start(sources=["project"]).opening()) == list("045678")
    assert marks(start(sources=["user", "local"]).opening()) == list("01239")
    excludes = {"claudeMdExcludes": ["**/CLAUDE.md", "~/.claude/rules/**", ".claude/**"]}
    assert marks(start(settings=excludes).opening()) == list("0369")


def test_nothing_to_say(start, project):
    assert (start().opening(), start().for_path(project / "a/b.py")) == ("", "")


def test_user_files_are_not_taken_for_the_projects(write, start, home):
    write({"home/.claude/CLAUDE.md": "=user=", "home/code/CLAUDE.md": "=code="})
    assert marks(start(home / "code", sources=["project"]).opening()) == ["code"]


@pytest.mark.parametrize("twin", ["link", "import", "copy"])
def test_twin_files_are_sent_once(write, start, project, twin):
    write({"project/AGENTS.md": "=shared= @CLAUDE.md"})
    if twin == "link":
        (project / "CLAUDE.md").symlink_to("AGENTS.md")
    else:
        write({"project/CLAUDE.md": "@AGENTS.md" if twin == "import" else "=shared= @CLAUDE.md"})
    assert marks(start().opening()) == ["shared"]


def test_imports_go_four_hops_from_the_importing_file(write, start):
    write(
        {"project/CLAUDE.md": "See @docs/1.md."} | {f"project/docs/{n}.md": f"={n}= @{n + 1}.md" for n in range(1, 7)}
    )
    assert marks(start().opening()) == list("1234")


@pytest.mark.parametrize(
    ("text", "imported"),
    [
        ("- (@a.md)", True),
        ("@./a.md#part", True),
        (r"@b\ c.md", True),
        ("```\ncode\n```\n@a.md", True),
        ("a stray ` tick\n\n@a.md and `code`", True),
        ("me@a.md", False),
        ("`see @a.md `", False),
        ("`` a ` @a.md ``", False),
        ("````md\n```\n@a.md\n```\n````", False),
        ("  ~~~\n@a.md", False),
        ("<!--\n@a.md\n-->", False),
    ],
)
def test_what_counts_as_an_import(write, start, text, imported):
    write({"project/CLAUDE.md": text, "project/a.md": "=a=", "project/b c.md": "=a="})
    assert marks(start().opening()) == ["a"] * imported


def test_block_comments_are_dropped_except_in_code(write, start):
    write({"project/CLAUDE.md": "<!-- =a=\n=b= -->\n=c=\n```\n<!-- =d= -->\n```\n<!-- =e= never closed"})
    assert marks(start().opening()) == list("cde")


@pytest.mark.parametrize("way", ["import", "home import", "link", "folder link", "nested link"])
def test_only_a_trusted_project_reaches_outside_itself(write, start, project, home, way):
    write({"home/notes/a.md": "=private="})
    if "import" in way:
        write({"project/CLAUDE.md": "@~/notes/a.md" if way == "home import" else "@../home/notes/a.md"})
    else:
        link = project / {"link": "AGENTS.md", "folder link": ".claude/rules", "nested link": "sub/CLAUDE.md"}[way]
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(home / ("notes" if way == "folder link" else "notes/a.md"))

    def sent(instructions):
        return marks(instructions.opening() + instructions.for_path(project / "sub/x"))

    assert sent(untrusted := start()) == []
    assert "untrusted" in untrusted.config.warnings[0]
    assert sent(start(trust=True)) == ["private"]
    assert sent(start(trust=True, deny=["Read(~/notes/**)"])) == []


def test_imports_obey_read_limits_and_never_take_the_key(write, start):
    write({"home/.claude/CLAUDE.md": "@~/.reins/api-key @~/a.md", "home/.reins/api-key": "=key=", "home/a.md": "=a="})
    assert marks(start().opening()) == ["a"]
    assert marks(start(ask=["Read(~/a.md)"]).opening()) == []
    assert marks(start(deny=["Read"]).opening()) == []


def test_subfolders_and_path_rules_load_on_the_first_matching_read(write, start, project):
    write(
        {
            "project/a/CLAUDE.md": "=a=",
            "project/a/b/AGENTS.md": "=b=",
            "project/a/.claude/rules/own.md": "---\npaths: b/*.py\n---\n=own=",
            "project/.claude/rules/web.md": "---\npaths:\n  - 'src/**/*.{ts,tsx}'\n  - '!src/gen'\n---\n=web=",
            "home/.claude/rules/docs.md": "---\r\npaths: docs, *.rst\r\n---\r\n=docs=",
            "elsewhere/CLAUDE.md": "=no=",
        }
    )
    instructions = start()
    assert instructions.opening() == ""
    reads = ["a/b/x.txt", "a/b/x.py", "a/y.py", "../elsewhere/x", "src/gen/x.ts", "src/x.tsx", "src/y.ts", "docs/i/x"]
    sent = [marks(instructions.for_path(project / name)) for name in reads]
    assert sent == [["a", "b"], ["own"], [], [], [], ["web"], [], ["docs"]]


def test_resume_remembers_and_compaction_forgets(write, start, project):
    write({"project/CLAUDE.md": "=top=", "project/a/CLAUDE.md": "=a=", "project/b/CLAUDE.md": "=b= @../CLAUDE.md"})
    write({"project/.claude/rules/py.md": "---\npaths: '*.py'\n---\n=py="})
    first, resumed = start(), start()
    first.opening()
    first.for_path(project / "a/x")
    assert first.loaded == [project / "CLAUDE.md", project / "a/CLAUDE.md"]
    resumed.restore(map(str, first.loaded))
    assert [marks(resumed.for_path(project / name)) for name in ("a/x", "b/x.py")] == [[], ["b", "py"]]
    write({"project/CLAUDE.md": "=new="})
    assert marks(resumed.opening() + resumed.for_path(project / "a/x.py")) == ["new", "a", "py"]


def test_a_worktree_does_not_get_its_main_checkouts_version_too(write, start, project):
    write({"project/CLAUDE.md": "=main=", "project/CLAUDE.local.md": "=mine="})
    write({"project/.claude/worktrees/w/CLAUDE.md": "=branch="})
    config = start().config
    inside = InstructionFiles(config, config.policy.fork(root=project / ".claude/worktrees/w"))
    assert marks(inside.opening()) == ["mine", "branch"]


def test_memory_gives_its_first_two_hundred_lines(write, start, home, project):
    write({project_folder(home / ".claude", project) / "memory/MEMORY.md": "".join(f"={n}=\n" for n in range(300))})
    assert marks(start().opening()) == list(map(str, range(200)))
    assert start(settings={"autoMemoryEnabled": False}).opening() == ""


def test_the_memory_of_another_folder_with_the_same_key_is_not_read(write, start, home, project):
    folder = project_folder(home / ".claude", project)
    lookalike = f"{project.parent}-{project.name}"
    write({folder / "memory/MEMORY.md": "=memory=", folder / "theirs.jsonl": f'{{"cwd": "{lookalike}"}}\n'})
    assert start().opening() == ""
    write({folder / "ours.jsonl": f'{{"cwd": "{project}"}}\n'})
    assert marks(start().opening()) == ["memory"]


def test_a_variable_turns_off_memory(write, start, home, project, monkeypatch):
    write({project_folder(home / ".claude", project) / "memory/MEMORY.md": "=memory=", "project/CLAUDE.md": "=kept="})
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")
    assert marks(start().opening()) == ["kept"]


def test_a_variable_turns_off_all_files_but_the_managed_ones(write, start, project, monkeypatch):
    others = ["home/.claude/CLAUDE.md", "project/CLAUDE.local.md", "project/.claude/rules/a.md", "project/a/AGENTS.md"]
    write({"managed/CLAUDE.md": "=managed="} | {name: f"=other{n}=" for n, name in enumerate(others)})
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1")
    instructions = start()
    assert marks(instructions.opening() + instructions.for_path(project / "a/x.py")) == ["managed"]


@pytest.mark.parametrize(("value", "loaded"), [("1", ["added"]), ("0", [])])
def test_an_added_directorys_files_load_on_request(write, start, tmp_path, monkeypatch, value, loaded):
    write({"library/CLAUDE.md": "=added="})
    monkeypatch.setenv("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", value)
    instructions = start(settings={"permissions": {"additionalDirectories": [str(tmp_path / "library")]}})
    assert marks(instructions.opening()) == loaded


def test_an_unusable_file_is_reported_and_the_rest_load(write, start, project):
    write({"project/AGENTS.md": "=fine=", "project/CLAUDE.local.md": "x" * 2**21, "project/.claude/rules/a.md": "\0"})
    os.mkfifo(project / "CLAUDE.md")
    (project / ".claude/rules/loop").symlink_to(".")
    instructions = start()
    assert marks(instructions.opening()) == ["fine"]
    causes = ["not a regular file", "binary", "limit of 1 MB"]
    assert all(cause in warning for cause, warning in zip(causes, instructions.config.warnings, strict=True))


def test_a_new_file_brings_in_its_rules_and_its_folders_instructions(api, reins, put, project):
    put(project / ".claude/rules/sql.md", "---\npaths: db/**/*.sql\n---\nsql-rule")
    put(project / "db/CLAUDE.md", "db-notes")
    api.script(call("Write", file_path="db/new/001.sql", content=""), "Done.")
    reins("-p", "go", "--allowedTools", "Write")
    assert "sql-rule" in api.requests[1].last_text and "db-notes" in api.requests[1].last_text
