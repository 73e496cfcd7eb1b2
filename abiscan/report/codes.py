"""The long text behind a finding code."""

import re
import textwrap
from difflib import get_close_matches

from abiscan.data.codes import CODES
from abiscan.errors import ScanError


def describe_code(word: str) -> str | None:
    """None where the word is nothing like a code."""
    name = re.sub(r"^\w+\[|\]:?$", "", word).lower()
    if name in CODES:
        code = CODES[name]
        return (
            "\n\n".join(textwrap.fill(part, 100) for part in (f"{name}: {code.title}", code.meaning, code.remedy))
            + "\n"
        )
    if re.fullmatch(r"[-a-z_]{4,40}", name) and (close := get_close_matches(name, CODES, 1, 0.7)):
        raise ScanError(f"there is no file or finding code `{word}`; did you mean `{close[0]}`?")
    return None
