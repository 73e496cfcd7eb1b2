"""Find the compiled extensions that will fail to load, why, and the command that cures it."""

__version__ = "0.1.0"
