"""Puts the sandbox's questions and warnings, which come up while a command runs, to the front end."""

from __future__ import annotations

from collections.abc import Callable

from agent.core import hooks
from agent.core.events import Notice
from agent.core.gate import Gate
from agent.core.host import NETWORK_ACCESS, Approval
from agent.settings.updates import rules_update
from permissions import Verdict
from tools.background import new_task_id
from tools.base_workspace import User
from tools.text import Json


class SandboxUser(User):
    def __init__(self, gate: Gate, interrupt: Callable[[], None]) -> None:
        self._gate, self._interrupt = gate, interrupt

    @property
    def can_ask(self) -> bool:
        return self._gate.host.can_ask and self._gate.workspace.policy.mode != "dontAsk"

    def warn(self, text: str) -> None:
        self._gate.host.show(Notice(text, "warning"))

    async def allows_host(self, host: str, port: int, may_save: bool, registries: list[str]) -> bool | None:
        gate = self._gate
        may_save = may_save and not gate.config.managed_rules_only
        approval = Approval(
            f"network-{new_task_id()}",
            NETWORK_ACCESS,
            {"host": host, "port": port},
            host,
            Verdict("ask", [], f"A sandboxed command wants to connect to {host}, on port {port}."),
            None,
            _allowing([host]) if may_save else [],
            registries=_allowing(registries) if may_save and len(registries) > 1 else [],
        )
        async with gate.one_question:
            if not self.can_ask:
                return None
            notice = hooks.Notification("permission_prompt", f"Reins needs your permission to connect to {host}")
            await gate.features.hooks.fire(notice)
            answer = await gate.host.approve(approval)
        if answer.interrupt:
            self._interrupt()
            return None
        if answer.allow:
            gate.apply(answer.updates)
        return answer.allow


def _allowing(hosts: list[str]) -> list[Json]:
    written = [f"[{host}]" if ":" in host else host for host in hosts]
    return [rules_update("addRules", [f"WebFetch(domain:{host})" for host in written], "allow", "localSettings")]
