"""Bytes to what one shared object needs and offers. No paths and no policy."""
