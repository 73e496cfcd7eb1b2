"""Error logs, as people paste them, to findings."""
