"""Reads constants out of machine code: which function is called with which strings and numbers. Nothing is run.

`program.py` finds things in a file, `x86_64.py` and `aarch64.py` know the instructions, `tracker.py` follows them,
and `reach.py` tells when a piece of code runs. A scan imports this package only when a check needs it.
"""
