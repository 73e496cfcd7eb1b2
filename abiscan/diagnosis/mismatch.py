"""Ways to make a package and the one that supplies its libraries match again."""

import re
from typing import NamedTuple

from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution, normalise
from abiscan.model import Fix
from abiscan.wording import listed


class Move(NamedTuple):
    fix: Fix
    agreed: bool  # no other installed package's requirements stand against it


def meet_requirements(scene: Scene, user: Distribution, provider: Distribution, spec: str, version: str | None) -> Move:
    """Install another release of a provider, and move along the packages that are tied to its present one."""
    from abiscan.diagnosis.requirements import as_argument

    askers = [user, *(each for each in scene.catalogue.by_name.values() if user.name in each.required_names)]
    unmet = {normalise(each.name): as_argument(each) for asker in askers for each in scene.requirements.unmet(asker)}
    tied = (
        [each for each in scene.requirements.objectors(provider.name, version) if each is not user] if version else []
    )
    along = [unmet.get(each.name, each.name) for each in tied if scene.installer.from_index(each)]
    summary = f"install the {provider.name} that {user.name} was built for"
    if tied:
        summary += f", and matching releases of {listed(each.name for each in tied)}"
    return Move(scene.installer.install(summary, provider, [spec, *along]), all(each.name in unmet for each in tied))


def move_package(scene: Scene, user: Distribution, provider: Distribution) -> Fix | None:
    """Let the installer find the release of a package that suits the provider as it is."""
    if not scene.installer.from_index(user):
        return None
    version = scene.pins.get(provider.name, provider.version)
    held = [f"{provider.name}=={version}"] if scene.installer.from_index(provider) else []
    is_conda = scene.installer.is_conda(user)
    summary = f"move {user.name} to a release for {provider.name} {version}"
    return scene.installer.install(summary, user, [user.name] if is_conda else [user.name, *held], upgrade=True)


def declared(scene: Scene, user: Distribution, provider: Distribution) -> tuple[str, list[Fix]] | None:
    """A requirement that the installed provider does not meet: the cause, and the fixes."""
    from abiscan.diagnosis.requirements import allows, as_argument

    for requirement in scene.requirements.of(user):
        name = normalise(requirement.name)
        # A renamed build, such as tensorflow-cpu, stands in for the project that is asked for.
        same = name == provider.name or (provider.name.startswith(f"{name}-") and name not in scene.catalogue.by_name)
        if same and not allows(requirement, provider.version):
            bound = next(
                (
                    each.version.removesuffix(".*")
                    for each in requirement.specifier
                    if each.operator in ("==", ">=", "~=")
                ),
                None,
            )
            move = meet_requirements(scene, user, provider, as_argument(requirement, provider.name), bound)
            other = move_package(scene, user, provider)
            fixes = list(filter(None, [move.fix, other] if move.agreed else [other, move.fix]))
            return f"{user} requires {as_argument(requirement)}, and {provider} is installed", fixes
    return None


def conda_dependency(scene: Scene, user_path: str, provider_path: str) -> Fix | None:
    """Install the release of a conda package that another one's recipe asks for."""
    providers = {package.name for package in scene.conda_owners(provider_path)}
    for user in scene.conda_owners(user_path):
        for spec in user.depends:
            if spec.split(" ")[0] in providers and " " in spec:
                return scene.installer.conda_fix(
                    f"install the {spec.split(' ')[0]} that {user.name} was built for", spec
                )
    return None


def same_release(scene: Scene, user: Distribution, provider: Distribution) -> Fix | None:
    """Bindings and the wheel of their library, such as PyQt6 and PyQt6-Qt6, are released in step."""
    in_step = user.version != provider.version and user.version.split(".")[0] == provider.version.split(".")[0]
    related = provider.name in user.required_names and re.match(r"[a-z]*", user.name, re.ASCII)
    if not (in_step and related and provider.name.startswith(related[0]) and scene.installer.from_index(provider)):
        return None
    return meet_requirements(scene, user, provider, f"{provider.name}=={user.version}", user.version).fix
