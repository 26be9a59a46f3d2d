"""Finding files and lines with ripgrep: Glob and Grep."""
