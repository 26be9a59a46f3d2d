"""What the REPL says about dollars."""

from tests.support.cache import PromptCache
from tests.support.replies import call


def test_a_change_of_model_is_priced_before_it_is_paid_and_cost_explains_the_miss(api, start, project):
    (project / "big.txt").write_text("some words\n" * 6500)
    api.cache = PromptCache()
    api.script(call("Read", file_path="big.txt"), "Read it.", "Again.")
    terminal = start("--model", "opus")
    terminal.send("read")
    terminal.wait_idle("Read it.")
    terminal.send("/model fable")
    terminal.wait("to the cache again")
    assert len(api.requests) == 2
    terminal.send("more")
    terminal.wait_idle("Again.")
    assert terminal.text.count("to the cache again") == 1
    terminal.send("/cost")
    terminal.wait("the model changed")
    assert all(words in terminal.text for words in ("Cache writes", "Input by file"))


def test_the_screen_shows_true_results_where_the_model_got_a_difference(api, start, project):
    (project / "a.txt").write_text("".join(f"line number {number}\n" for number in range(300)))
    inputs = [
        ("Read", {"file_path": "a.txt"}),
        ("Bash", {"command": "cat a.txt"}),
        ("Bash", {"command": "cat a.txt; false"}),
    ]
    api.script(*[call(name, **given) for name, given in inputs * 2], "Done.")
    terminal = start("--allowedTools", "Bash")
    terminal.send("go")
    terminal.wait_idle("Done.")
    assert api.requests[-1].text.count("[Repeated call") == 3
    terminal.send("/exit")
    resumed = start("--continue")
    resumed.wait("Done.")
    for text in (terminal.text, resumed.text):
        assert "Repeated" not in text and text.count("300 lines") >= 2
