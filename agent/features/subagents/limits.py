"""What an agent gets of its parent's tools, mode and model. A definition can only take away."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from agent import UserError
from agent.features.subagents.definition import READ_ONLY, Definition
from agent.model.client import Model
from permissions import Mode, Policy, Rule, Verdict, weakest
from tools.base import Access, ToolError
from tools.registry import Offer, Toolbox
from tools.shell.bash import Bash, BashInput
from tools.tool_search import ToolSearch

if TYPE_CHECKING:
    from agent.model.catalogue import Effort

ANSWER_TOOL = "StructuredOutput"
_SCHEDULING = ("CronCreate", "CronDelete", "CronList", "RemoteTrigger", "ScheduleWakeup")
WITHHELD = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "WaitForMcpServers", "Workflow", *_SCHEDULING)


class ReadOnlyBash(Bash):
    description = (
        "Run a shell command that only reads, such as ls, find, wc, git log or git diff. It can change no file. "
        "Prefer Read, Grep and Glob for files."
    )

    async def access(self, args: BashInput) -> Access:
        self.shell.never_writes = True
        access = await super().access(args)
        is_confined = self.shell.is_confined(args.command, bool(args.unsandboxed))
        if not is_confined and (part := self.shell.first_change(args.command)):
            raise ToolError(f"You can only run commands that are known to change nothing, and `{part}` is not one.")
        return access


def stricter(parent: Mode, own: Mode | None) -> Mode:
    """Only two modes restrict. People name the others to loosen, which an agent's definition cannot do."""
    return weakest(parent, own) if own in ("plan", "dontAsk") else parent


class SubagentPolicy(Policy):
    """A fork that follows its parent's rules and mode. It may have a stricter mode, and rules that stay its own."""

    def __init__(self, parent: Policy, most: Mode | None) -> None:
        vars(self).update(vars(parent.fork()))
        self._parent, self._most = parent, most
        self.free_reads = [*parent.free_reads]
        self.free_writes = []  # The plan file is the main agent's.
        # A skill's restrictions end with the parent's turn, which an agent in the background may outlast.
        self._kept = [r for r in parent.rules if r.is_restriction and r.source.scope == "session" and r.source.path]
        self._own: list[Rule] = []
        self._joined: tuple[object, tuple[Rule, ...]] = (None, ())

    @property
    def rules(self) -> tuple[Rule, ...]:
        inherited = self._parent.rules
        if self._joined[0] is not inherited:
            self._joined = inherited, inherited + tuple(self._kept + self._own)
        return self._joined[1]

    def set_rules(self, rules: Iterable[Rule]) -> None:
        """What a skill grants or forbids in this agent must not reach its parent."""
        given = set(map(id, (*self._parent.rules, *self._kept)))
        self._own, self._joined = [rule for rule in rules if id(rule) not in given], (None, ())

    @property
    def mode(self) -> Mode:
        return stricter(self._parent.mode, self._most)

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._most = mode

    def decide(self, *call: Any, **how: Any) -> Verdict:
        """Plan mode asks where dontAsk refuses. Under both, nobody is asked, so no hook can say yes either."""
        verdict = super().decide(*call, **how)
        if verdict.decision == "ask" and _never_asks(self):
            return replace(verdict, decision="deny", reason=f"{verdict.reason} In dontAsk mode nobody is asked.")
        return verdict


def _never_asks(policy: Policy) -> bool:
    if isinstance(policy, SubagentPolicy):
        return policy._most == "dontAsk" or _never_asks(policy._parent)
    return policy.mode == "dontAsk"


def inherit_tools(toolbox: Toolbox, parent: Toolbox, definition: Definition, withheld: Collection[str]) -> None:
    """The parent's tools, also those that come later. What is added to `toolbox` stays its own."""
    own = {"ToolSearch": replace(parent.offered["ToolSearch"], make=partial(ToolSearch, toolbox=toolbox))}

    def chosen(name: str) -> bool:
        if name == ANSWER_TOOL:
            return name in own
        if name not in parent.offered:
            return not definition.forbids(name)
        return parent.offers(name) and name not in withheld and definition.permits(name)

    toolbox.offered, toolbox.chosen = ChainMap(own, parent.offered), chosen
    toolbox.named, toolbox.arriving = parent.named, [*parent.arriving]
    keep_to_reading(toolbox, definition)


def keep_to_reading(toolbox: Toolbox, definition: Definition) -> None:
    if definition in READ_ONLY:
        toolbox.add(Offer("Bash", ReadOnlyBash, deferred=False))


def choose_model(usual: Model, name: str | None, effort: str | None) -> Model:
    try:
        model = usual if not name or name.lower() == "inherit" else usual.sibling_or_self(name)
    except UserError as error:
        raise ToolError(f"That model cannot be used: {error}.") from None
    return replace(model, tuning=replace(model.tuning, effort=cast("Effort", effort))) if effort else model
