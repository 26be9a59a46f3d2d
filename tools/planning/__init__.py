"""Tools for agreeing on work and keeping track of it."""
