"""A journal for tools that are tested without a session."""

import msgspec


class MemoryJournal:
    id = "00000000-0000-4000-8000-000000000000"

    def __init__(self, folder):
        self.folder = folder
        self.entries = []

    def remember(self, kind, value):
        # Stored as JSON, so that a value comes back just as it would from a session file.
        self.entries.append((kind, msgspec.json.encode(value)))

    def recall(self, kind):
        return [msgspec.json.decode(value) for stored, value in self.entries if stored == kind]
