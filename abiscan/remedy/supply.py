"""The ways to bring in a library that is not there at all."""

from collections.abc import Sequence

from abiscan.data.suppliers import cuda_release, supplier
from abiscan.remedy.actions import Action, AddSystemPackage, Install, InstallFromConda, Manual
from abiscan.remedy.package import Package

_USUAL_CUDA = 12


def ways_to_get(sonames: Sequence[str], user: Package | None = None, reinstall: bool = False) -> list[Action]:
    """List the sources of some libraries, starting with the one that `user` came from."""
    cuda = next(filter(None, map(cuda_release, sonames)), _USUAL_CUDA)
    known = {name: found for name in sonames if (found := supplier(name, cuda))}
    conda = tuple(dict.fromkeys(each.conda for each in known.values() if each.conda))
    wheels = tuple(dict.fromkeys(each.wheel for each in known.values() if each.wheel))
    from_system = tuple(name for name in sonames if name not in known or not known[name].wheel)
    is_packaged = any(known[name].apt or known[name].dnf for name in from_system if name in known)

    actions: list[Action] = []
    if conda and user and user.conda:
        actions.append(InstallFromConda(conda))
    if is_packaged:
        actions.append(AddSystemPackage(from_system, reinstall))
    if wheels and not (user and user.conda):
        actions.append(Install(wheels, user, off_the_path=True))
    if wheels:
        actions.append(Manual(f"install the CUDA {cuda} toolkit and put its lib64 on LD_LIBRARY_PATH"))
    if from_system and not is_packaged:
        actions.append(AddSystemPackage(from_system, reinstall))
    return actions
