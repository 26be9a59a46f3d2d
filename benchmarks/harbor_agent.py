"""Reins as an agent for Harbor, the harness of Terminal-Bench. `scripts/terminal-bench` runs it.

Harbor imports this in its own environment, so it imports nothing of Reins.
"""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from harbor.agents.agent_auth_resolution import ModelConnectionSpec, ProviderAccess
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext, ModelUsage
from harbor.models.model_api_format import ModelApiFormat
from pydantic import Field

FOLDER = "/installed-agent"
COMMAND = f"{FOLDER}/bin/reins"
OUTPUT = "reins.jsonl"

# Reins gets a Python of its own, and nothing joins the PATH, so the task's tools stay as its author left them.
INSTALL = f"""set -eu
export UV_TOOL_DIR={FOLDER}/tools UV_TOOL_BIN_DIR={FOLDER}/bin UV_PYTHON_INSTALL_DIR={FOLDER}/python
export PATH="{FOLDER}/uv:$PATH"
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={FOLDER}/uv sh
cd {FOLDER}
uv tool install --python '>=3.11' --compile-bytecode "$PACKAGE"
chmod -R a+rX {FOLDER}
"""


class ReinsOptions(InstalledAgentOptions):
    wheel: Path = Field(description="The wheel to install, as `uv build --wheel` makes it.")
    reasoning_effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"] | None, Cli("--effort")] = None
    max_turns: Annotated[int | None, Cli("--max-turns")] = None
    max_budget_usd: Annotated[float | None, Cli("--max-budget-usd")] = None


class Reins(BaseInstalledAgent):
    capabilities = AgentCapabilities(base_url=True, reasoning_effort=True, native_web_tools=True)
    options_model = ReinsOptions
    options: ReinsOptions
    MODEL_CONNECTION = ModelConnectionSpec(
        default_provider="anthropic",
        agent_provider_access=ProviderAccess(
            api_key_candidate_names=["ANTHROPIC_API_KEY"], base_url_candidate_names=["ANTHROPIC_BASE_URL"]
        ),
        api_key_destination_names={"default": "ANTHROPIC_API_KEY"},
        base_url_destination_names={"default": "ANTHROPIC_BASE_URL"},
        supported_api_formats=[ModelApiFormat.ANTHROPIC_MESSAGES],
        default_api_format_by_provider={"default": ModelApiFormat.ANTHROPIC_MESSAGES},
    )

    @staticmethod
    def name() -> str:
        return "reins"

    def get_version_command(self) -> str:
        return f"{COMMAND} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[0]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        wheel = f"{FOLDER}/{self.options.wheel.name}"
        await environment.upload_file(self.options.wheel, wheel)
        await self.exec_as_root(environment, INSTALL, env={"PACKAGE": f"{wheel}[rg]"})

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        flags = ["-p", "--output-format", "stream-json", "--permission-mode", "bypassPermissions", "--trust"]
        if self.model_name:
            flags += ["--model", self.model_name.removeprefix("anthropic/")]
        if self.options.disable_web_search:
            flags += ["--disallowedTools", "WebSearch,WebFetch"]
        # Through a pipe, so that a `pkill -f` for a word of the task does not find Reins.
        command = (
            'task=$REINS_TASK; unset REINS_TASK; printf %s "$task" | '
            f"{COMMAND} {shlex.join(flags)} {self.build_cli_flags()} 2>&1 | "
            f"tee {shlex.quote(str(self.environment_logs_dir / OUTPUT))}"
        )
        await self.exec_as_agent(environment, command, env={**self.model_connection.env, "REINS_TASK": instruction})

    def populate_context_post_run(self, context: AgentContext) -> None:
        """The last result holds the totals, with subagents. A run that was stopped at its time limit has none."""
        if not (result := _last_result(self.logs_dir / OUTPUT)):
            return
        context.model_usage = {name: _usage(spent) for name, spent in result.get("modelUsage", {}).items()}
        models = context.model_usage.values()
        context.n_input_tokens = sum(model.n_input_tokens for model in models)
        context.n_cache_tokens = sum(model.n_cache_tokens for model in models)
        context.n_output_tokens = sum(model.n_output_tokens for model in models)
        context.cost_usd = result["total_cost_usd"]


def _last_result(output: Path) -> dict[str, Any] | None:
    for line in reversed(output.read_bytes().splitlines() if output.exists() else []):
        with suppress(ValueError):  # Warnings stand between the messages.
            if isinstance(message := json.loads(line), dict) and message.get("type") == "result":
                return message
    return None


def _usage(spent: dict[str, Any]) -> ModelUsage:
    return ModelUsage(
        n_input_tokens=spent["inputTokens"] + spent["cacheReadInputTokens"] + spent["cacheCreationInputTokens"],
        n_cache_tokens=spent["cacheReadInputTokens"],
        n_output_tokens=spent["outputTokens"],
        cost_usd=spent["costUSD"],
    )
