"""Whether a Python that lies outside a project holds that project's packages."""

import re
from collections.abc import Iterable

from abiscan.environment.distribution import normalise
from abiscan.environment.installation import Installation, Selection
from abiscan.errors import ScanError
from abiscan.roots.base import Root, System
from abiscan.sources.managers import read_toml, setting

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:[\[(<>=!~@#\\]|--|$)")
_INCLUDE = re.compile(r"\s*(?:-r|--requirement)[ =]*(\S+)")
_CONDA_DEPENDENCIES = re.compile(r"^dependencies:.*\n((?:[ \t#-].*\n?|\r?\n)*)", re.MULTILINE)
_CONDA_ITEM = re.compile(r"""^ *- +["']?(?:[\w-]+::)?(\w[\w.-]*)(?=[ =<>!~\["'\r]|$)""", re.MULTILINE)
_SETUP_NAME = re.compile(r"""\bname *= *["']?([\w.-]+)""")


def holds_project(system: System, python: str, project: str) -> bool:
    """Say whether a Python has the project itself installed, or else all that the project always requires."""
    try:
        installation = Installation(Selection(system, python))
    except ScanError:
        return False
    root, installed = system.root, set(installation.catalogue.by_name)
    records = root.names(f"{installation.interpreter.base_prefix}/conda-meta")
    installed.update(normalise(record.rsplit("-", 2)[0]) for record in records)
    name, required = _declared(root, project)
    return normalise(name) in installed or (bool(required) and required <= installed)


def _declared(root: Root, project: str) -> tuple[str, set[str]]:
    """Read a project's name, and its requirements from the first file that lists any."""
    pyproject = read_toml(root, f"{project}/pyproject.toml")
    name = setting(pyproject, "project", "name") or setting(pyproject, "tool", "poetry", "name")
    if not name and (match := _SETUP_NAME.search(root.text(f"{project}/setup.cfg") + root.text(f"{project}/setup.py"))):
        name = match[1]
    conda = _CONDA_DEPENDENCIES.search(
        root.text(f"{project}/environment.yml") or root.text(f"{project}/environment.yaml")
    )
    sources = [
        _names(setting(pyproject, "project", "dependencies")),
        _keys(setting(pyproject, "tool", "poetry", "dependencies")),
        _keys(setting(read_toml(root, f"{project}/Pipfile"), "packages")),
        _names(_requirement_lines(root, project)),
        _CONDA_ITEM.findall(conda[1]) if conda else [],
    ]
    required = ({normalise(each) for each in names} - {"python", "pip"} for names in sources)
    return str(name or ""), next(filter(None, required), set())


def _requirement_lines(root: Root, project: str) -> list[str]:
    """Read requirements.txt and the files that it includes."""
    files, lines = [f"{project}/requirements.txt"], []
    for file in files:
        for line in root.text(file).splitlines():
            lines.append(line)
            if include := _INCLUDE.match(line):
                other = root.realpath(f"{file.rpartition('/')[0]}/{include[1]}")
                if other not in files:
                    files.append(other)
    return lines


def _names(requirements: object) -> list[str]:
    """Name the requirements that have no marker."""
    lines: Iterable[object] = requirements if isinstance(requirements, list) else ()
    matches = (_REQUIREMENT.match(line) for line in map(str, lines) if ";" not in line)
    return [match[1] for match in matches if match and not match[1].endswith((".whl", ".gz", ".zip"))]


def _keys(table: object) -> list[str]:
    """Name the requirements in a table of Poetry or Pipenv that have no condition."""
    plain = {"version", "extras", "source", "index"}
    items = table.items() if isinstance(table, dict) else ()
    return [
        name for name, value in items if isinstance(value, str) or (isinstance(value, dict) and set(value) <= plain)
    ]
