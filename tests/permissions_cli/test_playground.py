import os
import pty
import select
import subprocess
import termios
import time

import pyte


def test_piped_lines_add_rules_and_judge_calls(lab):
    done = lab("try", "--json", stdin="Read(.env)\ndeny Read(.env)\nRead(.env)\nallow Reed(a)\n")
    assert [line.get("decision") for line in done.lines] == ["allow", "deny", None]
    assert "Change it to Read(a)" in done.lines[2]["problems"][0]


def test_an_exemption_joins_the_file_of_the_rule_above(lab, rules):
    rules(deny=["Read(.env*)"])
    assert lab("try", "--json", stdin="deny Read(!.env.example)\nRead(.env.example)\n").json["decision"] == "allow"


def test_the_verdict_follows_the_keys_and_nothing_is_saved(rules):
    path = rules(deny=["Read(.env)"])
    saved = path.read_bytes()
    screen = pyte.Screen(100, 30)
    stream = pyte.ByteStream(screen)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    process = subprocess.Popen(["reins", "permissions", "try"], stdin=theirs, stdout=theirs, stderr=theirs)

    def type_and_see(keys, expected):
        os.write(ours, keys)
        deadline = time.monotonic() + 30
        while expected not in (shown := "\n".join(screen.display)):
            assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], shown
            stream.feed(os.read(ours, 65536))

    try:
        type_and_see(b"", "deny Read(.env)")
        type_and_see(b"make all", "ask   Bash(make all)")
        type_and_see(b"\x1b[Z" * 3, "Verdict in dontAsk mode")
        type_and_see(b"", "deny  Bash(make all)")
        type_and_see(b"\tallow Bash(make all", "never closed")
        type_and_see(b")", "allow run   make all")
        type_and_see(b"\x03", "+ allow Bash(make all)")
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    assert path.read_bytes() == saved
