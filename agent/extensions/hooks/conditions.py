"""A handler's `if`: one permission rule that a call has to match."""

from __future__ import annotations

from functools import cache

from agent.extensions.hooks.events import EVENTS
from agent.extensions.hooks.hook import Hook
from permissions import Policy, parse_rule
from tools.base import Json
from tools.workspace import Workspace


class Conditions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._policy_of = cache(self._new_policy)
        self._known: frozenset[str] = frozenset()
        """Every condition on commands so far."""
        self._cleared: object = None
        """The latest call that met none of those. It comes by again after it has run."""

    async def met(self, hooks: list[Hook], fields: Json) -> list[Hook]:
        """Those of one event's hooks that have no `if`, or one that the call meets."""
        rules, met = {hook.handler.condition for hook in hooks} - {""}, {""}
        if rules and EVENTS[hooks[0].event].about_tool:
            tool, given, workspace = fields["tool_name"], fields["tool_input"], self._workspace
            on_commands = {rule for rule in rules if tool == "Bash" and rule.startswith("Bash(")}
            met |= await self._met_by_command(on_commands, given) if on_commands else set()
            met |= {r for r in rules - on_commands if workspace.policy.fires(r, tool, given, cwd=workspace.cwd)}
        return [hook for hook in hooks if hook.handler.condition in met]

    async def _met_by_command(self, rules: set[str], given: Json) -> set[str]:
        """Most commands meet none, which one look can show for all. The permission check reuses its parse."""
        from tools.shell.shell import Shell

        if not rules <= self._known:
            self._known, self._cleared = self._known | rules, None
        if given is self._cleared:
            return set()
        shell = await self._workspace.shared(Shell).profile()

        def meets(some: frozenset[str]) -> bool:
            verdict = self._policy_of(some).decide("Bash", given, cwd=self._workspace.cwd, shell=shell)
            return any(part.rule for part in verdict.parts)

        if meets(self._known):
            return {rule for rule in rules if meets(frozenset([rule]))}
        self._cleared = given
        return set()

    def _new_policy(self, rules: frozenset[str]) -> Policy:
        real, limits = self._workspace.policy, [parse_rule(rule, "ask") for rule in rules]
        return Policy(limits, root=real.root, home=real.home, project=real.project, mode="bypassPermissions")
