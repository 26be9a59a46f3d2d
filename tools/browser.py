"""Opening a page in the user's browser."""

import shlex
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

from tools.variables import find_program, with_own_path


def open_browser(url: str, env: Mapping[str, str]) -> None:
    """Not through `webbrowser`, which hands the browser our terminal and our keys. The browser may outlive us."""
    with suppress(OSError, ValueError):  # The user has the URL.
        opener = find_program("xdg-open", env) or find_program("wslview", env) or "/usr/bin/open"
        if not (words := shlex.split(env.get("BROWSER", "").split(":")[0])):
            words, env = [opener], with_own_path(env)
        argv = [word.replace("%s", url) for word in words] if "%s" in "".join(words) else [*words, url]
        quiet = subprocess.DEVNULL
        browser = subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        threading.Thread(target=browser.wait, daemon=True).start()
