"""CPython's model: the runtime, the module finder, source files, and the results of a scan."""
