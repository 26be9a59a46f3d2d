"""The only place that wires the parts together. `app` makes a session; each other module adds one feature."""
