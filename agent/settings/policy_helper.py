"""Running the program that computes an organization's managed settings."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping

from agent import COMPATIBLE_VERSION, UserError
from agent.settings.files import parse_json
from tools.text import Json

HELPER_MILLISECONDS = 10_000
MOST_HELPER_BYTES = 1 << 20


def helper_settings(program: str, milliseconds: int | None, environ: Mapping[str, str]) -> Json | None:
    """What `policyHelper` prints. Any failure is a UserError, since going on would drop the whole policy."""
    origin = f"The policyHelper {program}"
    if not os.path.isabs(program):
        raise UserError(f"{origin} must be an absolute path.")
    try:
        done = subprocess.run(
            [program],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**environ, "CLAUDE_CODE_VERSION": COMPATIBLE_VERSION},
            timeout=max(milliseconds or HELPER_MILLISECONDS, 1000) / 1000,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{origin} failed: {error}") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-500:]
        raise UserError(f"{origin} failed with status {done.returncode}. {complaint}".strip())
    if len(done.stdout) > MOST_HELPER_BYTES:
        raise UserError(f"{origin} printed more than 1 MB.")
    if not isinstance(settings := parse_json(done.stdout, origin).get("managedSettings"), dict | None):
        raise UserError(f"{origin}: managedSettings must be an object.")
    return settings
