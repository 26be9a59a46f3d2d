"""The hooks in force, in words."""

from __future__ import annotations

from agent.extensions.hooks.events import EVENTS
from agent.extensions.hooks.hook import Hook
from agent.extensions.hooks.table import HookTable


def describe(table: HookTable) -> str:
    lines = []
    for event, facts in EVENTS.items():
        if hooks := [hook for hook in table.hooks if hook.event == event]:
            lines.append(event if facts.fired else f"{event} (Reins never fires this event)")
            lines += [line for hook in hooks for line in _about(hook, table.permits(hook))]
    held = [str(layer.path) for layer in table.config.layers if layer.held_back.get("hooks")]
    lines += [f"The hooks in {path} wait until you trust this project." for path in held]
    return "\n".join(lines) or 'There are no hooks. Add them under "hooks" in a settings file.'


def _about(hook: Hook, permitted: bool) -> list[str]:
    handler = hook.handler
    notes = [
        handler.type,
        handler.condition and f"if {handler.condition}",
        "in the background" if handler.in_background or handler.async_rewake else "",
        f"from {hook.origin.where}",
        "" if permitted else "turned off by disableAllHooks or allowManagedHooksOnly",
    ]
    matcher = hook.matcher if EVENTS[hook.event].matched else ""
    return [f"  [{matcher or '*'}] {' '.join(handler.action.split())}", f"      {', '.join(filter(None, notes))}"]
