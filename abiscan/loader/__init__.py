"""ld.so for glibc and musl: search, cache, versions and scope. Knows nothing of Python."""
