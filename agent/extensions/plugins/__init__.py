"""Plugins: folders that bundle skills, hooks, agents and servers."""
