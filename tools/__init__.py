"""What a model can do on this machine. Tools run calls; they never decide whether a call may run."""
