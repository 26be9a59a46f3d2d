"""A handler's `if`: one permission rule that a call has to match."""

from __future__ import annotations

from agent.extensions.hooks.events import EVENTS
from agent.extensions.hooks.hook import Hook
from permissions import Policy, parse_rule
from tools.base import Json
from tools.workspace import Workspace


class Conditions:
    """Each rule costs an analysis of the command. Most commands match none, which one analysis can show for all."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._rules: set[str] = set()
        policy = workspace.policy
        self._screen = Policy(root=policy.root, home=policy.home, project=policy.project, mode="bypassPermissions")
        self._cleared: object = None
        """The latest call that matched none. It comes by again after it has run."""

    def met(self, hooks: list[Hook], fields: Json) -> list[Hook]:
        """Those of one event's hooks that have no `if`, or one that the call meets."""
        rules = {hook.handler.condition for hook in hooks} - {""}
        if rules and EVENTS[hooks[0].event].about_tool:
            tool, given, workspace = fields["tool_name"], fields["tool_input"], self._workspace
            about_commands = {rule for rule in rules if rule.startswith("Bash(")}
            if tool == "Bash" and about_commands and not self._may_match(about_commands, given):
                rules -= about_commands
            rules = {rule for rule in rules if workspace.policy.fires(rule, tool, given, cwd=workspace.cwd)}
        else:
            rules = set()
        return [hook for hook in hooks if not hook.handler.condition or hook.handler.condition in rules]

    def _may_match(self, rules: set[str], given: Json) -> bool:
        if not rules <= self._rules:
            self._rules, self._cleared = self._rules | rules, None
            self._screen.set_rules(parse_rule(rule, "ask") for rule in self._rules)
        if given is self._cleared:
            return False
        if any(part.rule for part in self._screen.decide("Bash", given, cwd=self._workspace.cwd).parts):
            return True
        self._cleared = given
        return False
