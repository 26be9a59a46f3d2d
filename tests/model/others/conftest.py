import json

import pytest

from tests.support.fake_chat import FakeChat


@pytest.fixture
def provide(home):
    def write(**providers):
        (home / ".reins").mkdir(exist_ok=True)
        (home / ".reins/settings.json").write_text(json.dumps({"providers": providers}))

    return write


@pytest.fixture
def chat(provide, monkeypatch, isolation):
    """The provider `acme`, with its key in ACME_KEY."""
    with FakeChat() as chat:
        chat.key = "acme-0123456789-abcdefghij"
        monkeypatch.setenv("ACME_KEY", chat.key)
        chat.entry = {"url": f"{chat.url}/v1", "keyVariable": "ACME_KEY"}
        provide(acme=chat.entry)
        yield chat
