"""The compilers that built a file, from its .comment section."""

from abiscan.elf.blob import Blob

_LONGEST = 4096


def compilers(blob: Blob) -> list[str]:
    """Return each compiler's own description of itself, once."""
    from abiscan.elf.sections import read_section

    try:
        comment = read_section(blob, ".comment", _LONGEST)
    except OSError:
        return []
    return list(dict.fromkeys(filter(None, comment.decode("utf-8", "replace").split("\0"))))
