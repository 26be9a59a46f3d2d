def test_flags_that_can_have_no_effect_are_named(api, reins):
    api.script("Ok.")
    done = reins("-p", "go", "--tools", "Read,Nope,PowerShell", "--add-dir", "absent")
    assert done.returncode == 0 and list(api.requests[0].tools) == ["Read"]
    assert "no built-in tool named Nope" in done.stderr and "absent is not a folder" in done.stderr
    assert "PowerShell is not available" in done.stderr
