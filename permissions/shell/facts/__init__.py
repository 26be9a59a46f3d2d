"""Facts about programs, as tables. Teaching the engine a new program means adding an entry here."""
