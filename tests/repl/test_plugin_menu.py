"""`/plugin`."""

import json


def test_add_install_and_use(api, start, tmp_path):
    entry = {"name": "kit", "source": "./", "description": "A toolkit"}
    files = {".claude-plugin/marketplace.json": json.dumps({"name": "shop", "plugins": [entry]})}
    for name, text in (files | {"commands/hi.md": "Say hi.", "bin/tool": ""}).items():
        (path := tmp_path / "shop" / name).parent.mkdir(parents=True)
        path.write_text(text)
    api.script("Hi there.")
    terminal = start()
    terminal.send(f"/plugin marketplace add {tmp_path / 'shop'}")
    terminal.wait_idle("Added the marketplace shop")
    terminal.send("/plugin")
    terminal.answer("Add a marketplace", "1")
    terminal.answer("A toolkit", "\r")
    terminal.answer("Install kit@shop?", "y")
    terminal.wait_idle("This takes effect after /clear")
    assert "program on PATH: tool" in terminal.screen
    terminal.send("/clear")
    terminal.wait_idle("A new conversation")
    terminal.send("/hi")
    terminal.wait_idle("Hi there.")
    assert api.requests[0].text.endswith("Say hi.")
