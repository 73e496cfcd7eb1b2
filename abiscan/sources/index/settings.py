"""Where packages come from, in terms that every installer's settings can be put in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote

PYPI = "https://pypi.org/simple"
UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
# A password may hold a bare slash, and a path an `@`.
_URL = re.compile(r"\b(https?://)(?:[^\s/]*@|[^\s/:]*:(?!\d+/)\S*@)?([^\s/?#)`'\"]*)([^\s)`'\"]*)")


class Index(NamedTuple):
    """An index that some packages are tied to."""

    name: str  # uv looks for credentials under it
    url: str


@dataclass(frozen=True)
class IndexSettings:
    """What uv has to be told beyond its own settings. Any URL here may hold a credential, so none is ever shown."""

    main: str = field(default="", repr=False)  # in place of PyPI
    extra: tuple[str, ...] = field(default=(), repr=False)  # asked before the main one
    find_links: tuple[str, ...] = field(default=(), repr=False)
    no_index: bool = False
    tied: Mapping[str, Index] = field(default_factory=dict, repr=False)  # by a package's name, or a pattern of names
    merges: bool = False  # the installer takes releases of one package from several indexes, as pip does
    constraints: tuple[str, ...] = field(default=(), repr=False)  # files or URLs
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # for certificates, proxies and the like

    @property
    def replaces_uvs(self) -> bool:
        """Whether these name all the indexes, so that uv's own settings must not add any."""
        return bool(self.main or self.no_index)

    def index_of(self, package: str) -> Index | None:
        """Find the index that a package is tied to."""
        return next((index for pattern, index in self.tied.items() if fnmatchcase(package, pattern)), None)

    def for_uv(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Add these settings to a process's variables. As arguments, other users could read the credentials."""
        result = {**variables, **self.variables}
        if self.replaces_uvs:
            result = {name: value for name, value in result.items() if name not in UV_INDEX_VARIABLES}
            result["UV_NO_CONFIG"] = "1"
        if self.main:
            result["UV_DEFAULT_INDEX"] = self.main
        for name, separator, urls in (("UV_INDEX", " ", self.extra), ("UV_FIND_LINKS", ",", self.find_links)):
            if urls:
                result[name] = separator.join(filter(None, [*urls, result.get(name)]))
        return result


def with_login(url: str, username: object, password: object) -> str:
    """Put a login into a URL that has none."""
    scheme, separator, rest = url.partition("://")
    if not (username or password) or "@" in rest.partition("/")[0]:
        return url
    return f"{scheme}{separator}{quote(str(username or ''), safe='')}:{quote(str(password or ''), safe='')}@{rest}"


def without_credentials(text: str) -> str:
    """Cut each URL in an installer's output down to its host, since a token can stand in any other part."""
    return _URL.sub(lambda url: f"{url[1]}{url[2]}/..." if url[3].strip("/.,:") else f"{url[1]}{url[2]}", text)
