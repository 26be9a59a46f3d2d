"""The check-up that `reins doctor` and `/doctor` share. It sends nothing anywhere."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from agent import __version__
from agent.assemble.model import choose_route, connect
from agent.doctor.finding import Finding
from agent.doctor.programs import try_programs
from agent.errors import UserError
from agent.options import Options
from agent.settings.load import Config
from permissions.lint import lint, shown
from tools.threads import in_thread


async def examine(options: Options, config: Config) -> list[Finding]:
    findings = [Finding("ok", "Reins", f"{__version__} on Python {sys.version.split()[0]}")]
    if options.local is None:
        with _reporting("Model", findings):
            findings += _model(options, config)
    with _reporting("State", findings):
        findings += _state(config)
    with _reporting("Programs", findings):
        findings += await try_programs(config)
    with _reporting("Settings", findings):
        findings += await in_thread(lambda: list(_settings(config)))  # Comparing many rules takes a while.
    return findings


@contextmanager
def _reporting(subject: str, findings: list[Finding]) -> Iterator[None]:
    """A check that fails does not stop the others."""
    try:
        yield
    except (UserError, OSError) as error:
        findings.append(Finding("error", subject, str(error)))


def _model(options: Options, config: Config) -> Iterator[Finding]:
    info, endpoint = connect(options, config, None).info, choose_route(config).endpoint
    host = endpoint.url.partition("//")[2].partition("/")[0].rpartition("@")[2]  # The rest may hold a password.
    route = f"at {host}, key from {endpoint.key_source}" if host else f"on {endpoint.platform.title}"
    yield Finding("ok", "Model", f"{info.id} {route}")
    if not info.name:
        yield Finding("note", "Model", "its price and limits are not known, so costs show as nothing")


def _state(config: Config) -> Iterator[Finding]:
    state = config.places.state
    nearest = next(folder for folder in (state, *state.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("error", "State", f"{state} cannot be written. Set REINS_HOME to another folder")
    elif nearest == state and state.stat().st_mode & 0o077:
        yield Finding("warning", "State", f"others can read {state}. Run: chmod 700 {state}")
    else:
        yield Finding("ok", "State", str(state))


def _settings(config: Config) -> Iterator[Finding]:
    config.refresh()
    for layer in config.layers:
        yield Finding("ok", "Settings", f"{layer.path or '--settings'} ({layer.scope})")
    for warning in dict.fromkeys([*config.warnings, *map(str, config.skipped)]):
        yield Finding("warning", "Settings", warning)
    for path, key in config.unknown_keys():
        yield Finding("note", "Settings", f"{key} in {path or '--settings'} is not known to Reins, and is ignored")
    if held_back := config.held_back:
        yield Finding("note", "Trust", f"held back until you trust this project: {'; '.join(held_back)}")
    faults = [found for found in lint(config.policy) if found.severity != "note"]
    for found in faults:
        yield Finding(found.severity, "Rules", f"{shown(found.rule.text)}: {found.message} {found.fix}")
    if not faults:
        yield Finding("ok", "Rules", f"{len(config.policy.rules)} in force")
