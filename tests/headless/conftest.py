import shutil

import claude_agent_sdk as sdk
import pytest


@pytest.fixture
def client_of(api, project):
    """The official claude-agent-sdk client, with only `cli_path` changed."""
    return lambda **more: sdk.ClaudeSDKClient(
        sdk.ClaudeAgentOptions(cli_path=shutil.which("reins"), cwd=project, env=api.env, **more)
    )
