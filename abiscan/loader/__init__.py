"""A model of the dynamic loaders of glibc and musl.

Docstrings name the function behind each rule. glibc's are in its elf/ folder unless a path is given, under the names of
release 2.36. musl's are all in ldso/dynlink.c.
"""
