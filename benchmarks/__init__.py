"""Reins timed as users meet it. `scripts/bench` runs these, and docs/performance.md gives the method."""
