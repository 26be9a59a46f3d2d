"""Copies, in the session's folder, of content that is about to be overwritten."""

import os

from tools.base import ToolError
from tools.base_workspace import Journal
from tools.files.atomic import write_file
from tools.files.seen import digest_of


class Backups:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.own: dict[str, str] = {}
        """The digest of what we last wrote to each file. The conversation holds that content already."""

    def save(self, real: str, data: bytes, digest: str, *, sync: bool) -> None:
        # A file with hard links is written in place, where a crash could leave half of it.
        is_linked = os.stat(real).st_nlink > 1
        if self.own.get(real) != digest or is_linked:
            name = f"{digest[:16]}-{os.path.basename(real)[-50:]}"
            try:
                write_file(f"{self._journal.folder}/backups/{name}", data, 0o600, sync=sync or is_linked)
            except OSError as error:
                where = f"no copy of it can be kept in {self._journal.folder}"
                raise ToolError(f"{real} was not changed, because {where}: {error.strerror}.") from None

    def note_own(self, real: str, data: bytes) -> str:
        self.own[real] = digest = digest_of(data)
        return digest
