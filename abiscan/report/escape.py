"""Text from a scanned file stays text."""


def printable(text: str) -> str:
    """With control characters, direction marks and bytes that are not UTF-8 spelt as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    code = ord(char)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else char.encode("unicode_escape").decode()
