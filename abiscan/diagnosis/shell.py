"""Commands that are safe to paste, whatever text from a scanned file they hold."""

import shlex

from abiscan.data.suppliers import Supplier
from abiscan.roots.base import System

_MANAGERS = {
    "apt": (
        "/etc/debian_version",
        "apt-get install {}",
        "apt-get update && apt-get install -y --no-install-recommends {}",
    ),
    "apk": ("/etc/alpine-release", "apk add {}", "apk add --no-cache {}"),
    "dnf": ("/etc/dnf", "dnf install {}", "dnf install -y {}"),
    "yum": ("/etc/yum.conf", "yum install {}", "yum install -y {}"),
}


def quote(word: str) -> str:
    """Control characters become escapes, so that a command is one line, and the same on screen as in the shell."""
    if word.isprintable():
        return shlex.quote(word)
    return (
        "$'"
        + "".join(
            chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}"
            for b in word.encode("utf-8", "surrogateescape")
        )
        + "'"
    )


def join(*words: str) -> str:
    return " ".join(map(quote, words))


class Shell:
    """Speaks shell for the host, and Dockerfile for an image."""

    def __init__(self, system: System | None) -> None:
        self._system = system
        self.dockerfile = bool(system and system.is_container)
        self._variables = dict(system.variables) if system else {}

    def run(self, *commands: str) -> str:
        return "RUN " * self.dockerfile + " && ".join(commands)

    def path(self, path: str) -> str:
        """As short as it can be from the working directory."""
        cwd = self._system.cwd if self._system and not self._system.image else "/"
        relative = path.removeprefix(f"{cwd}/") if cwd != "/" else path
        return relative if "/" in relative and not relative.startswith("-") else path

    def entries(self, name: str) -> list[str]:
        """A list variable as the advice so far leaves it, so that later commands agree with earlier ones."""
        value = self._variables.get(name, "").replace(" " if name == "LD_PRELOAD" else ";", ":")
        return value.split(":") if value else []

    def without(self, name: str, entry: str) -> list[str]:
        return [each for each in self.entries(name) if each != entry]

    def set(self, name: str, entries: list[str], keep: bool = True) -> str:
        value = ":".join(dict.fromkeys(entries))
        if keep:
            self._variables[name] = value
        if self.dockerfile:
            text = "".join(f"\\{c}" if c in '"$\\' else c if c.isprintable() else "?" for c in value)
            return f'ENV {name}="{text}"'
        return f"export {name}={quote(value)}" if value else f"unset {name}"

    @property
    def manager(self) -> str | None:
        if self._system is None:
            return "apt"
        return next((name for name, (marker, *_) in _MANAGERS.items() if self._system.root.kind(marker)), None)

    def system_install(self, suppliers: list[Supplier], reinstall: bool = False) -> str | None:
        manager = self.manager
        names = [getattr(supplier, "dnf" if manager == "yum" else manager) for supplier in suppliers] if manager else []
        if not manager or not any(names):
            return None
        _, on_host, in_image = _MANAGERS[manager]
        command = (in_image if self.dockerfile else f"sudo {on_host}").format(join(*dict.fromkeys(filter(None, names))))
        if reinstall:
            command = command.replace("apk add", "apk fix").replace(
                " install", " install --reinstall" if manager == "apt" else " reinstall"
            )
        return self.run(command)
