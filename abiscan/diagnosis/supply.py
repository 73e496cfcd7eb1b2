"""Commands that bring in a library which is not there at all."""

from abiscan.data.suppliers import cuda_release, supplier
from abiscan.diagnosis.installer import Installer
from abiscan.diagnosis.shell import Shell, join
from abiscan.environment.distribution import Distribution
from abiscan.model import Fix
from abiscan.wording import basename, listed


def how_to_get(
    shell: Shell,
    names: list[str],
    installer: Installer | None = None,
    user: Distribution | None = None,
    reinstall: bool = False,
) -> list[Fix]:
    """Without an installer, as for a log, the commands are the usual ones."""
    cuda = next(filter(None, map(cuda_release, names)), 12)
    known = {name: found for name in names if (found := supplier(name, cuda))}
    conda = list(dict.fromkeys(each.conda for each in known.values() if each.conda))
    wheels = list(dict.fromkeys(each.wheel for each in known.values() if each.wheel))
    fixes = []
    if installer and user and conda and installer.is_conda(user):
        fixes.append(installer.conda_fix("install from conda", *conda))
    if command := shell.system_install(list(known.values()), reinstall):
        fixes.append(Fix("install from the system's packages" + " (Debian's names)" * (installer is None), command))
    if wheels:
        summary = f"install NVIDIA's CUDA {cuda} wheels, and put their lib folders on LD_LIBRARY_PATH"
        fixes.append(
            Fix(summary, shell.run(installer.pip(user, *wheels) if installer else join("pip", "install", *wheels)))
        )
        fixes.append(Fix(f"install the CUDA {cuda} toolkit and put its lib64 on LD_LIBRARY_PATH"))
    unknown = [basename(name) for name in names if name not in known] if fixes else list(map(basename, names))
    if unknown:
        search = {"apt": "apt-file search", "dnf": "dnf provides", "yum": "yum provides"}.get(shell.manager or "")
        fixes.append(
            Fix(f"install the package that supplies {listed(unknown)}" + f" (`{search}` finds it)" * bool(search))
        )
    return fixes
