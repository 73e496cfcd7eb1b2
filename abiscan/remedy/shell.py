"""Quoting that makes a command safe to paste, whatever text from a scanned file it holds."""

import shlex


def quote(word: str) -> str:
    """Quote one word. Control characters become escapes, so that it is the same on screen as in the shell."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escape, word.encode("utf-8", "surrogateescape"))) + "'"


def _escape(byte: int) -> str:
    if 32 <= byte < 127 and byte not in b"'\\":
        return chr(byte)
    return f"\\x{byte:02x}"


def join(*words: str) -> str:
    """Make one command of some words."""
    return " ".join(map(quote, words))


def quote_for_dockerfile(value: str) -> str:
    """Quote the value of an ENV line, which has no way to write a control character."""
    shown = "".join(character if character.isprintable() else "?" for character in value)
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$") + '"'
