"""Follows a package's Python code and drives the loader with it."""
