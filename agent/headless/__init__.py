"""Runs without a terminal: text, json and stream-json."""
