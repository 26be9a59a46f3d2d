"""One language server, as a configuration file says it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Milliseconds = Annotated[float, Meta(gt=0)]


class ServerSpec(Struct, rename="camel"):
    command: Annotated[str, Meta(min_length=1)]
    extension_to_language: Annotated[dict[str, str], Meta(min_length=1)]
    args: list[str] = []
    env: dict[str, str] = {}
    transport: Literal["stdio", "socket"] = "stdio"
    """Either way it is spoken to on stdio."""
    initialization_options: Any = None
    settings: Any = None
    workspace_folder: str = ""
    startup_timeout: Milliseconds = 30_000
    shutdown_timeout: Milliseconds = 500
    restart_on_crash: bool = True
    max_restarts: Annotated[int, Meta(ge=0)] = 3
    diagnostics: bool = True

    def language_of(self, path: Path) -> str | None:
        """The longest ending wins, so `.d.ts` may differ from `.ts`."""
        name = f".{path.name.lower()}"
        fitting = [ending for ending in self.extension_to_language if name.endswith(f".{ending.lower().lstrip('.')}")]
        return self.extension_to_language[max(fitting, key=len)] if fitting else None

    def section(self, name: str | None) -> Any:
        """The part of `settings` that a server asks for by its dotted name."""
        found = self.settings
        if isinstance(found, dict) and name in found:
            return found[name]
        for key in name.split(".") if name else ():
            found = found.get(key) if isinstance(found, dict) else None
        return found
