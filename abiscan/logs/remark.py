"""What to say of a log in which no known failure was found."""

_LAUNCHER_WORDS = (
    b"ChildFailedError",
    b"elastic.multiprocessing",
    b"returned non-zero exit status",
    b"exits with return code",
)
_NOTHING = "The log holds no native load failure. `abiscan` checks the environment itself."
_LAUNCHER_ONLY = (
    "The log holds no native load failure, only a launcher's report that a worker failed. The worker's own traceback "
    "is further up, or in its log. To get it, run the script with plain `python`, pass `--tee 3` to torchrun, or "
    "decorate main() with `torch.distributed.elastic.multiprocessing.errors.record`."
)


def remark_on(log: bytes) -> str:
    return _LAUNCHER_ONLY if any(word in log for word in _LAUNCHER_WORDS) else _NOTHING
