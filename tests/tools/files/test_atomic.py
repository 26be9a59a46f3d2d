import errno
import os
import resource
from contextlib import contextmanager, suppress

import pytest

from tools.files.atomic import write_file


@contextmanager
def room_for(size):
    """A real failure half way through a write, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def path(project):
    (project / "file").write_text("old content")
    return project / "file"


def test_mode_and_symbolic_links_survive(path, project):
    path.chmod(0o751)
    (project / "link").symlink_to("file")
    write_file(project / "link", b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o7777) == (b"new", 0o751)
    assert (project / "link").is_symlink()


def test_hard_links_survive(path, project):
    os.link(path, project / "twin")
    write_file(path, b"new")
    assert (project / "twin").read_bytes() == b"new"


def test_extended_attributes_survive(path):
    try:
        os.setxattr(path, "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    write_file(path, b"new")
    assert os.getxattr(path, "user.note") == b"kept"


def test_the_owner_survives(path):
    try:
        os.chown(path, 1234, 1234)
    except OSError:
        pytest.skip("only root can give a file away")
    write_file(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 1234)


def test_a_reader_never_sees_a_mix(path):
    with path.open() as reader:
        write_file(path, b"new")
        assert reader.read() == "old content"


@pytest.mark.parametrize("linked", [False, True])
def test_a_failed_write_leaves_the_old_content_and_no_litter(path, project, home, linked):
    if linked:
        os.link(path, home / "twin")
    with pytest.raises(OSError, match="too large"), room_for(100):
        write_file(path, b"x" * 1000)
    assert (path.read_text(), os.listdir(project)) == ("old content", ["file"])


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_permissions_count_as_for_any_editor(path, project):
    project.chmod(0o555)
    write_file(path, b"new")
    project.chmod(0o755)
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        write_file(path, b"newer")
    assert path.read_bytes() == b"new"


def test_a_new_file_gets_its_folders_and_its_mode(project):
    for name in ("bare", "a/b/deep"):
        write_file(name, b"new", 0o600)
        assert ((project / name).read_bytes(), (project / name).stat().st_mode & 0o777) == (b"new", 0o600)


def test_the_bytes_are_on_disk_before_they_take_the_name(path, monkeypatch):
    seen, fsync = [], os.fsync

    def watched(descriptor):
        seen.append((os.fstat(descriptor).st_size, path.read_text()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    write_file(path, b"new")
    assert seen == [(3, "old content")] and path.read_text() == "new"


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(("code", "content"), [(errno.EIO, "old content"), (errno.EINVAL, "new")])
def test_a_failed_sync_keeps_the_old_content_unless_the_disk_has_no_sync(path, monkeypatch, linked, code, content):
    def failing(descriptor):
        raise OSError(code, os.strerror(code))

    if linked:
        os.link(path, path.with_name("twin"))
    monkeypatch.setattr(os, "fsync", failing)
    with suppress(OSError):
        write_file(path, b"new")
    assert path.read_text() == content and not list(path.parent.glob(".reins-*"))
