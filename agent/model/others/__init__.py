"""Local models and those of other providers. A run that has neither loads none of this."""
