def test_an_export_holds_what_came_before_a_compaction(api, start, project):
    api.script("A godwit.", "<summary>Birds were named.</summary>", "A sanderling.")
    terminal = start()
    for text, answer in (("name a bird", "A godwit."), ("/compact", "ompacted"), ("another", "A sanderling.")):
        terminal.send(text)
        terminal.wait_idle(answer)
    terminal.send("/export talk.md")
    terminal.wait_idle("Saved the conversation")
    said = [line for line in (project / "talk.md").read_text().splitlines() if line and not line.startswith("#")]
    assert said == ["name a bird", "A godwit.", "another", "A sanderling."]
