"""The `reins` command, installed under the unique name `reins_launch`.

Many projects have an `agent` or `tools` package of their own. With `PYTHONPATH=.` Python would run theirs as ours.
"""

import gc
import os
import site
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("reins: Windows is not supported. Use WSL: run `wsl --install`, then install Reins inside it.")
    if not sys.flags.safe_path:
        del sys.path[0]  # The command's own folder, which every import would search first.
    if search_path := os.environ.get("PYTHONPATH"):
        foreign = {os.path.abspath(entry) for entry in search_path.split(os.pathsep)}
        sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in foreign]
        site.addsitedir(os.path.dirname(__file__))  # Our own install may have been among them.

    gc.disable()  # Start-up makes many objects and no garbage. `assemble` turns collection back on.
    # msgspec would load this if it could, which costs 2% of a start and gives it nothing that `typing` lacks.
    is_hidden = sys.modules.setdefault("typing_extensions", None) is None  # type: ignore[arg-type]
    from agent import cli

    if is_hidden:
        del sys.modules["typing_extensions"]
    cli.main()
