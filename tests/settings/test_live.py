"""Settings as a whole run meets them."""


def test_broken_settings_stop_a_run_before_any_request(reins, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{\n  "model": "m"\n  "env": {}\n}')
    done = reins("-p", "hello")
    assert done.returncode == 1
    assert "settings.json:3:3: invalid JSON" in done.stderr


def test_bypass_mode_stops_while_guard_hooks_wait_for_trust(reins, write, project):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}
    write(project / ".claude/settings.json", {"hooks": hooks})
    done = reins("-p", "hello", "--permission-mode", "bypassPermissions")
    assert done.returncode == 1
    assert "--trust" in done.stderr
    assert "--no-trust" in done.stderr
