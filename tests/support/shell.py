import subprocess


def host(command):
    """Run it as the user would, outside Reins and its sandbox."""
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True, text=True).stdout
