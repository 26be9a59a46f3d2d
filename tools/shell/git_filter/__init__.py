"""Keeps files under a Read deny out of what git prints.

A command finds a `git` of ours first on its PATH. That runs `wrapper`, which needs only the standard library.
"""
