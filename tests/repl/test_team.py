"""An agent team, as the user sees it."""

from tests.features.subagents.stage import Stage, agent
from tests.support.replies import call


def test_the_team_is_shown_and_the_user_can_write_to_a_teammate(api, start, project):
    stage = Stage(api)
    stage.script("main", call("TaskCreate", subject="Fix the parser", description=""), agent("ann", name="ann"))
    claim, tell = call("TaskUpdate", taskId="1", status="in_progress"), call("SendMessage", to="main", message="On it.")
    stage.script("ann", claim, tell, "Resting.")
    terminal = start(env={"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"})
    terminal.send("go")
    terminal.wait("@ann idle · #1 Fix the parser")
    terminal.wait("Fix the parser (ann)")
    assert terminal.shows("ann → team-lead: On it.") and not terminal.shows("Background task")
    stage.script("ann", call("Bash", command="touch made"), call("TaskUpdate", taskId="1", status="completed"))
    stage.script("ann", "It parses now.\nTwo cases were wrong.")
    terminal.send("@ann please finish")
    terminal.answer("touch made", "y")
    terminal.wait("✔ Fix the parser (ann)")
    assert "The user writes to you:\nplease finish" in stage.requests["ann"][-1].text and (project / "made").exists()
    assert "please finish" not in stage.requests["main"][-1].text
    terminal.wait_idle("@ann idle")
    assert terminal.shows("ann answers:") and terminal.shows("Two cases were wrong.") and not terminal.shows("Resting")
    terminal.send("/agents")
    terminal.wait("idle teammate · general-purpose")
