"""What a routine takes from the session that makes it."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from agent.core.session import Session
from agent.features.schedules.routines.store import Routine, RoutinePermissions
from agent.model.endpoint import ANTHROPIC, CLOUDS, KEY_FILE
from agent.model.usage import Spending, Usage
from agent.options import Options
from agent.settings.layers import merged_value
from agent.text import to_json
from permissions import Rule, Source
from tools.base import ToolError
from tools.text import Json
from tools.variables import SECRET_VARIABLES

CARRIED_VARIABLES = (
    *CLOUDS,
    *(platform.url_variable for platform in (ANTHROPIC, *CLOUDS.values())),
    *(platform.skip_auth for platform in CLOUDS.values()),
    "ANTHROPIC_AWS_WORKSPACE_ID",
    "ANTHROPIC_BEDROCK_REGION_PREFIX",
    "ANTHROPIC_FOUNDRY_RESOURCE",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_REGION",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLOUD_ML_REGION",
    "GCLOUD_PROJECT",
    "GOOGLE_CLOUD_PROJECT",
    "LANG",
    "NODE_EXTRA_CA_CERTS",
    "PATH",
    "REINS_LOCAL_CONTEXT",
    "REINS_LOCAL_FORMAT",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
)
SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
NO_PROVIDER_KEY = (
    "Warning: this session's key comes from {source}, which cron will not have, and Reins does not copy it. "
    "Scheduled runs fail until that variable is in the `env` of a settings file."
)
NO_KEY = (
    "Warning: this session's key comes from {source}, which cron will not have, and Reins does not copy it. "
    "Scheduled runs fail until the key is in {file}, or apiKeyHelper is set in a settings file."
)


class RoutineOwner:
    def __init__(self, session: Session, options: Options) -> None:
        self._session, self._config, self._options = session, session.config, options

    @property
    def env(self) -> Mapping[str, str]:
        """For a run of Reins itself."""
        return self._config.env | self._config.provider_keys

    def powers(self) -> RoutinePermissions:
        session, policy = self._session, self._session.workspace.policy
        if session.workspace.root != self._config.places.launch:  # The rules on the checkout would not go along.
            raise ToolError("Routines are not made, changed or run from a worktree. Leave it first.")
        ledger, toolbox = session.model.provider.ledger, session.toolbox
        chosen = [name for name in toolbox.offered if toolbox.chosen(name)]
        return RoutinePermissions(
            cwd=session.workspace.root,
            mode=policy.mode,
            rules=[self._lasting(rule) for rule in policy.rules if rule.is_restriction or not _is_a_skills(rule)],
            directories=list(policy.directories),
            tools=chosen if len(chosen) < len(toolbox.offered) else None,
            trusted=self._config.trusted,
            max_turns=session.max_turns,
            budget=None if ledger.budget is None else max(ledger.budget - ledger.dollars, 0),
            setup=self._setup(),
        )

    def blank_routine(self, routine_id: str) -> Routine:
        places, model = self._config.places, self._session.model.info.id
        env = {name: self.env[name] for name in CARRIED_VARIABLES if name in self.env}
        env |= {"HOME": str(places.home), "REINS_HOME": str(places.state)}
        if places.claude_state.parent == places.claude:  # CLAUDE_CONFIG_DIR has moved both.
            env["CLAUDE_CONFIG_DIR"] = str(places.claude)
        return Routine(id=routine_id, powers=self.powers(), model=model, local=self._options.local, env=env)

    def warning(self) -> str:
        source, stored = self._session.model.key_source, self._config.places.state / KEY_FILE
        files = [layer for layer in self._config.layers if layer.scope != "flag"]
        if self._session.model.info.provider:
            is_lost = source in self._config.provider_keys and not merged_value(files, f"env.{source}")
            return NO_PROVIDER_KEY.format(source=source) if is_lost else ""
        has_another = stored.is_file() or any(merged_value(files, key) for key in ("apiKeyHelper", f"env.{source}"))
        return NO_KEY.format(source=source, file=stored) if source in SECRET_VARIABLES and not has_another else ""

    def charge(self, dollars: float) -> None:
        model = self._session.model
        model.provider.ledger.by_model.setdefault(model.info.id, Spending(model.info, Usage())).dollars += dollars

    def _lasting(self, rule: Rule) -> Rule:
        """A rule that no file holds goes along as if a flag had given it."""
        if rule.source.scope not in ("session", "flag"):
            return rule
        return replace(rule, source=Source("flag", None, rule.source.anchor or self._config.places.launch))

    def _setup(self) -> Json:
        """Fields of Options."""
        options, config = self._options, self._config
        given = next((layer.data for layer in config.layers if layer.scope == "flag"), {})
        settings = {key: value for key, value in given.items() if key not in ("env", "permissions", "apiKeyHelper")}
        if sandbox := merged_value(config.layers, "sandbox"):
            settings["sandbox"] = sandbox
        if self._session.workspace.switch(SCRUB):
            settings["env"] = {SCRUB: "1"}
        # A stored routine is compared with this whole, so a field that it may lack stands here only when it is set.
        rare = {"project_config_root": str(config.places.config_root or ""), "safe_mode": options.safe_mode}
        return {name: value for name, value in rare.items() if value} | {
            "settings": to_json(settings).decode(),
            "setting_sources": config.sources,
            "strict_mcp_config": options.strict_mcp_config,
            "plugin_dir": [str(config.places.launch / folder) for folder in options.plugin_dir],
            "agent": options.agent,
            "agents": options.agents,
            "bare": options.bare,
        }


def _is_a_skills(rule: Rule) -> bool:
    """What a skill allows lasts for one turn."""
    return rule.source.scope == "session" and rule.source.path is not None
