"""The interpreter, sys.path, distributions, and who owns which file."""
