"""However a tree changes, a survey that remembers it sees what a fresh one does."""

import os
import random
import shutil
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tools.files.disk import settled_stamp
from tools.sandbox import changes
from tools.sandbox.survey import READ_ONLY, WRITABLE, MountSurvey


def survey_of(root):
    def level_of(path, is_folder, quiet):
        return READ_ONLY if path.endswith("/key") else WRITABLE

    return MountSurvey(str(root), level_of, lambda *_: True, 1000)


def stir(root, chance):
    def folder():
        return root.joinpath(*chance.choices(["a", "b", "node_modules"], k=chance.randint(1, 3)))

    def plant():
        (place := folder()).mkdir(parents=True, exist_ok=True)
        (place / "key").touch()

    steps = [plant, plant, lambda: os.rename(folder(), folder()), lambda: shutil.rmtree(folder())]
    with suppress(OSError):
        chance.choice([*steps, lambda: (folder() / "key").unlink()])()


@pytest.mark.parametrize(("asked", "watched"), [(1000, 0), (1, 1000), (3, 1000), (2, 5)])
def test_it_keeps_up_whether_folders_are_asked_or_watched(project, monkeypatch, asked, watched):
    monkeypatch.setattr(changes, "FEW", asked)
    monkeypatch.setattr(changes, "RARELY_SECONDS", 0 if watched == 5 else 1000)
    monkeypatch.setattr(changes.Watches, "_allowance", watched)
    chance, kept = random.Random(7), survey_of(project)
    for _ in range(300):
        for _ in range(chance.randint(1, 6)):
            stir(project, chance)
        assert set(kept.look()) == {str(path) for path in (project, *project.rglob("key"))}


def test_a_flood_of_events_loses_none(project, monkeypatch):
    monkeypatch.setattr(changes, "FEW", 1)
    for name in "ab":
        (project / name).mkdir()
    (survey := survey_of(project)).look()
    (project / "a/0").touch()
    for number in range(9000):  # Two events each, and the kernel usually queues 16,384.
        os.rename(project / f"a/{number}", project / f"a/{number + 1}")
    (project / "b/key").touch()
    assert str(project / "b/key") in survey.look()


def test_it_keeps_up_on_a_python_without_ctypes(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctypes", None)
    monkeypatch.setattr(changes, "FEW", 0)
    followed = changes.Changes(watch=True)
    followed.follow(str(project), rarely=False)
    (project / "key").touch()
    assert followed.take() == {str(project)}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
def test_a_survey_is_current_until_a_listing_changes(tmp_path):
    for number in range(100):
        (tmp_path / f"tree/{number}").mkdir(parents=True)
    (file := tmp_path / "tree/file").touch()
    survey = MountSurvey(str(file.parent), lambda path, *_: int(path.endswith(".envrc")), lambda *_: True, 1000)
    assert not survey.is_current()
    assert survey.look() == survey.look()
    file.touch()
    assert survey.is_current()
    for folder in (file.parent, *file.parent.glob("[0-9]*")):
        (folder / ".envrc").touch()
        assert not survey.is_current() and f"{folder}/.envrc" in survey.look()


@pytest.mark.parametrize(("fraction", "is_settled"), [(0, False), (1, True)])
def test_a_stamp_in_whole_seconds_is_not_relied_on_after_a_short_tick(fraction, is_settled):
    status = SimpleNamespace(st_ino=1, st_ctime_ns=5 * 10**9 + fraction)
    assert bool(settled_stamp(status, 6 * 10**9, changes.CLOCK_TICK_NS)) == is_settled
