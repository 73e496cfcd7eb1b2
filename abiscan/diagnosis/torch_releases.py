"""What the index says about the torch that an add-on was built for."""

from collections.abc import Iterable, Sequence

from abiscan.data import torch_index
from abiscan.data.packages import FRAMEWORKS
from abiscan.data.torch_index import Release
from abiscan.wording import listed, natural


def is_torchs(name: str) -> bool:
    """Whether a symbol or library belongs to torch."""
    torch = FRAMEWORKS["torch"]
    return bool(torch.libraries.match(name) or torch.symbols.match(name.encode("utf-8", "replace")))


def fitting(names: Iterable[str]) -> list[Release]:
    return torch_index.load().fitting(name.encode("utf-8", "surrogateescape") for name in names)


def known(names: Iterable[str]) -> list[str]:
    index = torch_index.load()
    return [name for name in names if index.knows(name.encode("utf-8", "surrogateescape"))]


def span(releases: Sequence[Release]) -> str:
    """`1.13.0 to 2.1.2`, with any gaps left out."""
    order = {release.version: number for number, release in enumerate(torch_index.load().releases)}
    runs: list[list[str]] = []
    for release in releases:
        if runs and order[release.version] == order[runs[-1][-1]] + 1:
            runs[-1].append(release.version)
        else:
            runs.append([release.version])
    return listed(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def newest() -> str:
    return torch_index.load().releases[-1].version


def is_older(version: str, than: str) -> bool:
    return natural(version.partition("+")[0]) < natural(than)
