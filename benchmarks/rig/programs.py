"""The programs that can be timed: how each is started against our model, and how it spells three tool calls."""

from benchmarks.rig.scratch import BIN, KEY
from tests.support.replies import call

PROMPT = "go"


class Reins:
    name = "Reins"

    def __init__(self, path=BIN / "reins"):
        self.path = path

    def command(self, scratch, url):
        """Writes any configuration that it needs."""
        return [self.path, "--permission-mode", "default", "--allowedTools=Bash,Read,Edit"]

    def headless_command(self, scratch, url):
        return [*self.command(scratch, url), "-p", PROMPT]

    def bash(self, command):
        return call("Bash", command=command)

    def read(self, path):
        return call("Read", file_path=str(path))

    def edit(self, path, old, new):
        return call("Edit", file_path=str(path), old_string=old, new_string=new)


class ClaudeCode(Reins):
    name, flag = "Claude Code", "claude"
    package, installed_at = "@anthropic-ai/claude-code", "@anthropic-ai/claude-code-linux-*/claude"

    def command(self, scratch, url):
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {str(scratch.project): {"hasTrustDialogAccepted": True}},
        }
        if not (state := scratch.home / ".claude.json").exists():  # It keeps caches there, which later starts use.
            scratch.write(state, answers)
        return super().command(scratch, url)


class Pi(Reins):
    name, flag = "pi", "pi"
    package, installed_at = "@earendil-works/pi-coding-agent", ".bin/pi"

    def command(self, scratch, url):
        scratch.write(scratch.home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": url}}})
        return [self.path, "--offline", "--model", "anthropic/claude-opus-5-5"]

    def bash(self, command):
        return call("bash", command=command)

    def read(self, path):
        return call("read", path=str(path))

    def edit(self, path, old, new):
        return call("edit", path=str(path), edits=[{"oldText": old, "newText": new}])


CODEX_CONFIG = """
model = "scripted"
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ apps = false, plugins = false, daemon_auto_start = false }}
model_providers.loopback = {{ name = "loopback", base_url = "{url}/v1", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
"""


class Codex(Reins):
    """The native binary, without the Node launcher that npm puts before it. Its only tool for files is the shell.

    Its background server is off: that would outlive the run, and do work that we could not count.
    """

    name, flag = "Codex", "codex"
    package, installed_at = "@openai/codex", "@openai/codex-*/vendor/*/bin/codex"

    def command(self, scratch, url):
        scratch.write(scratch.home / ".codex/config.toml", CODEX_CONFIG.format(url=url, project=scratch.project))
        return [self.path, "--dangerously-bypass-approvals-and-sandbox"]  # The others run no sandbox here either.

    def headless_command(self, scratch, url):
        path, *flags = self.command(scratch, url)
        return [path, "exec", *flags, PROMPT]

    def bash(self, command):
        return call("exec_command", cmd=command, login=False)

    def read(self, path):
        return self.bash(f"cat '{path}'")

    def edit(self, path, old, new):
        lines = ["*** Begin Patch", f"*** Update File: {path}", "@@", f"-{old}", f"+{new}", "*** End Patch"]
        return self.bash("\n".join(["apply_patch <<'PATCH'", *lines, "PATCH"]))


REINS = Reins()
PEERS = [ClaudeCode, Codex, Pi]
