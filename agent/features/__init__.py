"""What needs a session, one folder each. A feature's `__init__` is light, and loads the rest when it is needed."""
