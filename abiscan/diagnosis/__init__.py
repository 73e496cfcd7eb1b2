"""Failures to causes to fixes, for scans and for logs alike."""
