"""An edit on a Mac keeps the file's attributes and ACLs."""

import os
import posix
import sys

from tools.files.atomic import write_file


def test_they_are_copied_on_a_python_that_has_no_names_for_the_flags(project, monkeypatch):
    asked = []
    (project / "a").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.delattr(os, "listxattr", raising=False)
        patch.delattr(posix, "_COPYFILE_XATTR", raising=False)
        patch.setattr(posix, "_fcopyfile", lambda source, target, flags: asked.append(flags), raising=False)
        write_file(project / "a", b"new")
    assert asked == [5] and (project / "a").read_text() == "new"
