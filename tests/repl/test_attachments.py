"""Images that are dropped on the window, or pasted."""

import os
import shlex
from base64 import b64encode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.repl.attachments import named_images, save_clipboard_image

NAMES = ("Screenshot 2026-01-02 at 9.41.07\u202fAM.png", "it's (1) 100%.JPG", "截屏 1.png", "a.png.webp", "1.png")
DROPS = (
    str,
    shlex.quote,
    lambda path: f'"{path}"',
    lambda path: "'" + path.replace("'", "'\\''") + "'",
    lambda path: "".join(f"\\{char}" if char in " '()%" else char for char in path),
    lambda path: f"file://{quote(path)}",
    lambda path: f"file://localhost{quote(path)}",
    lambda path: path.replace("\u202f", " "),
)
PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


@given(
    drops=st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(DROPS)), min_size=1, max_size=4),
    before=st.sampled_from(["", "what's wrong in ", "看一下", "(", "look", "see:"]),
    between=st.sampled_from([" ", "\n", " and ", "，", ""]),
    after=st.sampled_from(["", " ", ". Thanks", "的问题", ")"]),
)
def test_dropped_files_are_found_however_the_terminal_spells_them(workspace, home, drops, before, between, after):
    for name in NAMES:
        (home / name).touch()
    words = [spell(str(home / name)) for name, spell in drops]
    before += " " * (before[-1:].isascii() and before != "(" and not words[0].startswith("/"))
    between = between or " " * any(word.startswith("file:") for word in words)
    found = named_images(before + between.join(words) + after, workspace)
    assert found == list(dict.fromkeys(home / name for name, _ in drops))


@pytest.mark.parametrize(
    "text", ["@a.png", '@"my a.png"', "看@a.png", "https://example.com/a.png", "data.png", "a.png.bak", "\0a.png"]
)
def test_what_names_no_image_to_attach(workspace, project, text):
    for name in ("a.png", "my a.png"):
        (project / name).touch()
    assert named_images(text, workspace) == []


def offer(workspace, home, program, output, status=0):
    (home / "output").write_bytes(output)
    (home / program).write_text(f"#!/bin/sh\n/bin/cat {home}/output\nexit {status}\n")
    (home / program).chmod(0o755)
    workspace.env["PATH"] = os.fspath(home)


@pytest.mark.parametrize(
    ("program", "output"),
    [("osascript", f"«data PNGf{PNG.hex().upper()}»\n".encode()), ("powershell.exe", b64encode(PNG) + b"\r\n")],
)
def test_the_systems_own_program_reads_the_clipboard(workspace, home, runner, program, output):
    offer(workspace, home, program, output)
    assert runner.run(save_clipboard_image(workspace)).read_bytes() == PNG


@pytest.mark.parametrize(("program", "status"), [("osascript", 1), ("powershell.exe", 0)])
def test_a_clipboard_without_an_image(workspace, home, runner, program, status):
    offer(workspace, home, program, b"", status)
    with pytest.raises(UserError, match="holds no image"):
        runner.run(save_clipboard_image(workspace))


def test_a_file_copied_in_finder_is_pasted_in_place_of_its_icon(workspace, home, runner):
    offer(workspace, home, "osascript", b"")
    file, icon = home / NAMES[0], f"«data PNGf{PNG.hex()}»"
    (home / "osascript").write_text(f"#!/bin/sh\ncase $2 in *furl*) echo '{file}';; *) echo '{icon}';; esac\n")
    assert runner.run(save_clipboard_image(workspace)) == file
