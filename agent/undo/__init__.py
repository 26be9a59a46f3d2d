"""Snapshots of the working tree, and going back to them."""
