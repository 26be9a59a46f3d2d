import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.replies import call

PAGE = Path(__file__).parents[1] / "docs/python-api.md"


def test_the_documented_example_runs(api):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    api.script(call("CountWords", text="to be or not to be"), lambda sent: f"It has {sent.results[0].text}.")
    done = subprocess.run([sys.executable, "-W", "error", "-c", example], env=os.environ | api.env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"It has 6.\n", b"")
