"""What CPython and a module's own start-up check once the loader has done its work."""
