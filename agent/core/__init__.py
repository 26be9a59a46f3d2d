"""The loop and what it rests on. Nothing here prints."""
