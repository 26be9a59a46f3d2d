"""The Workflow tool."""

from __future__ import annotations

import json
import os
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.features.subagents import Subagents
from agent.features.subagents.start import transcripts_of
from agent.features.subagents.workflows.agents import WorkflowAgents
from agent.features.subagents.workflows.engine import inspect
from agent.features.subagents.workflows.run import Replay, Run
from agent.features.subagents.workflows.saved import SavedWorkflows
from tools.background import Task, new_task_id
from tools.base import Access, Call, Result, ToolError
from tools.display import Text
from tools.files.disk import read_bytes
from tools.files.text import readable
from tools.text import Json
from tools.tool import Tool
from tools.workspace import Workspace

LONGEST_SCRIPT = 524_288
LONGEST_SUMMARY = 32_000
MOST_REMARKS = 50
RUNS = "workflow_run"

DESCRIPTION = """\
Run a JavaScript script that directs many subagents, in the background. You are told what it returns. It can cost a \
lot, so use it only when the user asks for a workflow or for work on that scale.

The script begins with a literal `export const meta = {name, description}`. Top-level await and return work.
- agent(prompt, {schema, label, model, agentType, isolation: "worktree"}) gives the agent's text, an object that fits \
the JSON `schema`, or null if it failed. The agent knows only its prompt.
- parallel([() => agent(...), ...]) waits for all. A function that throws gives null.
- pipeline(items, ...stages) takes each item through the stages on its own. A stage gets (previous, item, index).
- phase(title) and log(text) show progress. `args` is the input of that name.
- budget.total (output tokens, or null), budget.spent(), budget.remaining().
- workflow(name, args) runs a saved workflow, one level deep.
It has no files, network, timers, import(), Date.now(), Math.random() or new Date(). Agents: 16 at once, 1,000 in all.

To go on after a failure, a stop or an edit, give resumeFromRunId: finished, unchanged calls do not run again."""


class WorkflowInput(Struct, rename="camel", omit_defaults=True):
    script: Annotated[str, Meta(max_length=LONGEST_SCRIPT)] | None = None
    name: Annotated[str | None, Meta(description="Of a saved workflow")] = None
    script_path: str | None = None
    args: Any = None
    resume_from_run_id: str | None = None


class Workflow(Tool[WorkflowInput]):
    name = "Workflow"
    input = WorkflowInput

    def __init__(self, workspace: Workspace, saved: SavedWorkflows, subagents: Subagents) -> None:
        super().__init__(workspace)
        self._saved, self._subagents = saved, subagents
        names = ", ".join(saved.all())
        self.description = f"{DESCRIPTION}\n\nSaved workflows: {names}" if names else DESCRIPTION

    def label(self, args: WorkflowInput) -> str:
        return args.script_path or args.name or args.resume_from_run_id or ""

    async def access(self, args: WorkflowInput) -> Access:
        access = await super().access(args)
        if args.script_path:
            access.input["scriptPath"] = str(self.workspace.path(args.script_path))
        return access

    async def preview(self, args: WorkflowInput) -> Text:
        given = f"// args = {json.dumps(args.args)}\n" if args.args is not None else ""
        return Text(given + self._script(args), "javascript")

    async def run(self, args: WorkflowInput, call: Call) -> Result:
        script, earlier, tasks = self._script(args), self._earlier(args), self.workspace.tasks
        meta, run_id = await inspect(script), args.resume_from_run_id or f"wf_{os.urandom(5).hex()}"
        if any(task.name == run_id for task in tasks.running):
            raise ToolError(f"{run_id} is still running. Stop it with TaskStop first.")
        given = earlier.get("args") if args.args is None else args.args
        self.workspace.journal.remember(RUNS, {"id": run_id, "script": script, "args": given})
        task_id, output_file = new_task_id(), self.workspace.output_file
        (copy := output_file(f"{run_id}-{task_id}.js")).write_bytes(script.encode(errors="replace"))
        task = Task(task_id, "local_workflow", meta.name, call.id, output_file(f"{task_id}.txt"), name=run_id)
        tasks.start(task, self._carry_out(task, script, given))
        data = {
            "status": "async_launched",
            "taskId": task.id,
            "taskType": task.kind,
            "workflowName": meta.name,
            "runId": run_id,
            "summary": meta.description,
            "transcriptDir": str(transcripts_of(self._subagents.runner.main)),
            "scriptPath": str(copy),
        }
        text = f"The workflow runs as task {task.id}, with the run id {run_id}. Its script is in {copy}"
        return Result(f"{text}\nYou will be told when it ends, so do not poll.", data, display=Text(meta.description))

    async def _carry_out(self, task: Task, script: str, args: Any) -> str:
        runner = self._subagents.runner
        agents = WorkflowAgents(runner.main, runner, task, self._saved.load)
        run = Run(agents, Replay(self.workspace.journal, task.name))
        try:
            value = await run.to_end(script, args)
        except ToolError as error:
            agents.report("Failed", str(error))
            advice = f"To go on from what was done, give resumeFromRunId {task.name}."
            raise ToolError("\n".join([str(error), advice, *agents.remarks[:MOST_REMARKS]])) from None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        agents.report("Done", f"It returned:\n{text}")
        cut = "\n[The rest is in the output file.]" if len(text) > LONGEST_SUMMARY else ""
        failures = f"{run.failed} of its {run.started} agents failed; the output file says why. " if run.failed else ""
        return "\n".join([f"{failures}It returned:\n{text[:LONGEST_SUMMARY]}{cut}", *agents.remarks[:MOST_REMARKS]])

    def _script(self, args: WorkflowInput) -> str:
        earlier = self._earlier(args)
        if args.script_path:
            script = readable(read_bytes(self.workspace.path(args.script_path), 4 * LONGEST_SCRIPT))
        else:
            script = args.script or (self._saved.load(args.name) if args.name else earlier.get("script", ""))
        if not script.strip():
            raise ToolError("Give a script, a scriptPath, or the name of a saved workflow.")
        if len(script) > LONGEST_SCRIPT:
            raise ToolError(f"The script is over the limit of {LONGEST_SCRIPT:,} characters.")
        return script

    def _earlier(self, args: WorkflowInput) -> Json:
        runs: dict[str, Json] = {run["id"]: run for run in self.workspace.journal.recall(RUNS)}
        if args.resume_from_run_id and args.resume_from_run_id not in runs:
            raise ToolError(f"This session has no run {args.resume_from_run_id}. It has: {', '.join(runs) or 'none'}.")
        return runs.get(args.resume_from_run_id or "", {})
