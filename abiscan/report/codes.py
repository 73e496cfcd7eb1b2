"""The long text behind a finding code."""

import re
import textwrap

from abiscan.config import nearest
from abiscan.data.codes import CODES
from abiscan.errors import ScanError


def describe_code(word: str) -> str | None:
    """Describe the code that a word names, even as `error[code]:`. Return None if it is nothing like a code."""
    name = re.sub(r"^\w+\[|\]:?$", "", word).lower()
    if name in CODES:
        code = CODES[name]
        paragraphs = [f"{name}: {code.title}", code.meaning, code.remedy]
        return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in paragraphs) + "\n"
    if re.fullmatch(r"[-a-z_]{4,40}", name):
        close = nearest(name, CODES, cutoff=0.7)
        if close:
            raise ScanError(f"there is no file or finding code `{word}`; did you mean `{close}`?")
    return None
