"""`--debug`: what was traced, skipped and decided, on standard error. `logging` is too slow to import for a hook."""

import sys

enabled = False  # set by the command line alone


def say(stage: str, message: str) -> None:
    if enabled:
        # ascii() keeps text from a scanned file from acting on the terminal.
        print(f"abiscan: debug: {stage}: {ascii(message)[1:-1]}", file=sys.stderr)
