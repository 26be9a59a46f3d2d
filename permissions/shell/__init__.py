"""Analysis of bash and zsh command lines."""
