"""The events around a conversation: of folders, files, settings, models and the display. Also the Stop hook's cap."""

from tests.extensions.test_hooks import hooks, lines, sh  # noqa: F401
from tests.support.replies import call


def test_a_call_resets_the_cap_on_stop_hooks(api, reins, hooks, project):  # noqa: F811
    hooks(Stop=[sh("cat >> log; exit 2")])
    api.script(*["No."] * 5, call("Glob", pattern="*"), *["No."] * 9)
    assert "still objects" in reins("-p", "go").stderr
    assert ['"stop_hook_active":true' in line for line in lines(project / "log")] == [False] + [True] * 13
    api.script(*["No."] * 3)
    reins("-p", "go", env={"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"})
    assert len(lines(project / "log")) == 17
