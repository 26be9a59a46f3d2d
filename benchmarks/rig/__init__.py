"""What every benchmark stands on: a scratch home, a scripted model, the program under test, a clock and a table."""
