"""ReportFindings: what a code review found, as a list that a front end can draw."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tools.base import Call, Result
from tools.display import Item, Listing
from tools.text import plural
from tools.tool import Tool
from tools.workspace import Workspace

_SEVERITIES = {"important": 0, None: 1, "pre_existing": 2, "nit": 3}
Filled = Annotated[str, Meta(min_length=1)]


class Finding(Struct, omit_defaults=True):
    file: Filled
    summary: Annotated[Filled, Meta(description="What is wrong, in a sentence")]
    failure_scenario: Annotated[str, Meta(description="The input or state that sets it off, and what then happens")]
    line: Annotated[int, Meta(ge=1)] | None = None
    short_summary: Annotated[str, Meta(max_length=60)] | None = None
    category: Annotated[str, Meta(max_length=40)] | None = None
    severity: Literal["important", "pre_existing", "nit"] | None = None
    branch: str | None = None
    verdict: Literal["CONFIRMED", "PLAUSIBLE"] | None = None
    outcome: Literal["fixed", "skipped", "no_change_needed"] | None = None


class Report(Struct):
    findings: Annotated[list[Finding], Meta(max_length=32)]
    level: Annotated[str | None, Meta(description="How thorough the review was")] = None


class ReportFindings(Tool[Report]):
    name = "ReportFindings"
    description = (
        "Report the findings of a code review, all in one call, when the review's instructions say to. "
        "An empty list says that you found nothing."
    )
    input = Report
    read_only = True

    def __init__(self, workspace: Workspace, is_shown: bool = False) -> None:
        super().__init__(workspace)
        self._is_shown = is_shown

    def label(self, args: Report) -> str:
        return plural(len(args.findings), "finding") if args.findings else "no findings"

    async def run(self, args: Report, call: Call) -> Result:
        ranked = sorted(args.findings, key=lambda finding: _SEVERITIES[finding.severity])
        advice = (
            "The user sees the list, so do not repeat it."
            if self._is_shown and ranked
            else "The user may see only your final answer, so say there what you found."
        )
        data = {"count": len(ranked), "level": args.level, "findings": msgspec.to_builtins(args.findings)}
        listing = Listing([self._item(finding) for finding in ranked], is_answer=True)
        return Result(f"Recorded {self.label(args)}. {advice}", data, display=listing)

    def _item(self, finding: Finding) -> Item:
        place = self.workspace.shown(finding.file) + (f":{finding.line}" if finding.line else "")
        states = (finding.severity, finding.verdict, finding.outcome)
        tags = [state.lower().replace("_", " ") for state in states if state]
        tags += filter(None, (finding.category, finding.branch))
        heading = f"{place} ({', '.join(tags)})" if tags else place
        return Item(f"{heading} {finding.summary}", detail=finding.failure_scenario)
