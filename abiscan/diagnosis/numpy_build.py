"""Modules that were built for another NumPy."""

from abiscan.checks.numpy_build import Build, installed_numpy
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.mismatch import declared
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.scene import Scene
from abiscan.model import Fix
from abiscan.wording import listed, subject

_LAST_OF_NUMPY_1 = "1.26.4"
_FIRST_PYTHON_WITHOUT_IT = (3, 13)


def numpy_abi(scene: Scene, problem: Problem) -> Diagnosis:
    users, installer, present = problem.distributions, scene.installer, installed_numpy(scene.runtime)
    builds = [fault.details for fault in problem.faults if isinstance(fault.details, Build)]
    spec = scene.runtime.finder.find("numpy")
    numpy = scene.owner(spec.origin) if spec and spec.origin else None
    installed = str(numpy) if numpy and numpy.version else "numpy {}.{}".format(*present or (0, 0))
    built = f"{subject(users, 'was', 'were')} built for"
    oldest = max((build.oldest for build in builds if build.oldest), default=None)
    if present and builds[0].generation >= present[0] and oldest:
        wanted = "{}.{}".format(*oldest)
        unmet = declared(scene, users[0], numpy) if numpy else None
        requirement = f"numpy>={wanted}" + ",<2" * any(build.generation == 1 for build in builds)
        fixes = unmet[1][:1] if unmet else [installer.install("upgrade NumPy", numpy, [requirement])]
        return Diagnosis(
            f"{built} NumPy {wanted} or later, and {installed} is installed",
            "its C API is older than the modules ask for",
            fixes,
        )

    names = [user.name for user in users if installer.from_index(user)]
    upgrade = (
        [installer.install(f"upgrade {listed(names)} to a release for NumPy 2", users[0], names, upgrade=True)]
        if names
        else []
    )
    upgrade += [installer.rebuild(user, "NumPy 2") for user in users if user.name not in names]
    downgrade: list[Fix] = []
    if scene.runtime.installation.interpreter.version < _FIRST_PYTHON_WITHOUT_IT and not scene.requirements.objectors(
        "numpy", _LAST_OF_NUMPY_1
    ):
        downgrade = [installer.install("go back to NumPy 1, which all that is installed accepts", numpy, ["numpy<2"])]
    if builds[0].checks_itself and not problem.entries[0].faults:
        cause = "NumPy 2 changed its C ABI, so whatever hands it an array fails"
    elif builds[0].checks_itself:
        cause = "NumPy 2 changed its C ABI, and the module's own check refuses it"
    else:
        cause = f"its {builds[0].flavour} code assumes NumPy 1's dtype layout, and can crash or return wrong arrays"
    return Diagnosis(f"{built} NumPy 1, and {installed} is installed", cause, downgrade + upgrade)
