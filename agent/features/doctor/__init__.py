"""`reins doctor` and `/doctor`: what is missing or wrong in the installation, the settings and the endpoint."""
