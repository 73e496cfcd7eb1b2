"""Build small, real, multi-layer container images and record what really imports in them.

    python -m tools.corpus.make_images OUT_DIR

Needs root on an x86-64 Debian host (no container engine), uv, micromamba, and
    apt-get install mmdebstrap umoci skopeo buildah qemu-user-static

OUT_DIR/truth.json lists, for each image:
    name, about   what the case is
    path          the image, relative to OUT_DIR
    format        oci-dir, oci-dir-zstd, oci-archive, oci-archive-zstd, docker-archive, docker-archive-gz
    platform      the platform that was run (and the one to select in a multi-platform image)
    python        the interpreter that was run, as a path inside the image
    probe, loads  the statement that was run, and whether it exited with 0
    error         the line of its output that gives the cause ("" if it loads)
    broken        every distribution in the image whose import fails, each tried by itself
    mentions      strings that a correct diagnosis contains

The imports run in a chroot of the unpacked image, with the Env and WorkingDir of its config.
The exit status is 1 if an outcome differs from the one the case was written to show.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

LIBDIR = "/usr/lib/x86_64-linux-gnu"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
VENV = "/opt/venv"
NUMPY, PILLOW = "numpy==2.2.6", "pillow==11.2.1"
OPENCV, BCRYPT = "opencv-python==4.10.0.84", "bcrypt==4.3.0"
CTRANSLATE2 = ["ctranslate2==4.4.0", NUMPY, "pyyaml==6.0.2", "setuptools==75.8.0"]
IMPORTS = {
    "numpy": "import numpy",
    "pillow": "import PIL.Image",
    "opencv-python": "import cv2",
    "bcrypt": "import bcrypt",
    "ctranslate2": "import ctranslate2",
    "pyyaml": "import yaml._yaml",
}
BASES = {
    "bookworm": ("bookworm", "amd64"),  # glibc 2.36, Python 3.11
    "trixie": ("trixie", "amd64"),  # glibc 2.41, Python 3.13
    "bullseye": ("bullseye", "amd64"),  # glibc 2.31, Python 3.9
    "arm64-base": ("bookworm", "arm64"),
}
# Needed while apt runs, but they describe the build host and so stay out of the layers.
HOST_FILES = ["etc/hosts", "etc/hostname", "etc/resolv.conf", "etc/apt/sources.list", "etc/apt/apt.conf.d/99mmdebstrap"]
TOOLS = ["mmdebstrap", "umoci", "skopeo", "buildah", "qemu-aarch64-static", "uv", "micromamba", "unshare"]

if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
    sys.exit(__doc__)
OUT = Path(sys.argv[1]).resolve()
WORK = OUT / "work"
STORE = WORK / "store"  # one OCI layout in which every step is a tag
START = time.monotonic()
truth, surprises = [], []


def run(*command, **options):
    """Run a command and return its output; stop with that output if it fails."""
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"failed: {' '.join(command)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def say(message):
    print(f"[{time.monotonic() - START:4.0f}s] {message}", flush=True)


# Running inside an image


def in_root(root, command, env=(f"PATH={SYSTEM_PATH}",), cwd="/"):
    """The command line for a chroot whose /proc is mounted in a namespace that ends with it."""
    with_proc = 'mount -t proc proc "$0/proc" && exec "$@"'
    return [
        "unshare", "--mount", "sh", "-c", with_proc, str(root),
        "env", "-i", *env, shutil.which("unshare"), f"--root={root}", f"--wd={cwd}", *command,
    ]  # fmt: skip


@contextmanager
def emulator(root, architecture):
    """Yield the words that go before a command for it to run on this host."""
    if architecture == "amd64":
        yield []
        return
    shutil.copy(shutil.which("qemu-aarch64-static"), root / "qemu")
    yield ["/qemu"]
    (root / "qemu").unlink()


@contextmanager
def unpacked(tag, commit_as=None):
    """Yield the image's root; with commit_as, the changes made to it become a new layer."""
    bundle = WORK / "bundle"
    if commit_as:
        run("umoci", "unpack", "--image", f"{STORE}:{tag}", bundle)
    else:
        bundle.mkdir()
        run("umoci", "raw", "unpack", "--image", f"{STORE}:{tag}", bundle / "rootfs")
    yield bundle / "rootfs"
    if commit_as:
        run("umoci", "repack", "--image", f"{STORE}:{commit_as}", bundle)
    shutil.rmtree(bundle)


def config_of(reference):
    return json.loads(run("skopeo", "inspect", "--config", "--raw", reference))


# Making layers


def apt_mirror():
    """The Debian archive that the host's apt uses."""
    uris = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not uris:
        sys.exit("apt knows no Debian archive: run apt-get update")
    return uris[0]


def apt_settings():
    """The host's own proxy and date settings, so that apt behaves the same in the images."""
    wanted = re.compile(r"Acquire::(https?::Proxy|Check-Valid-Until|Check-Date) ", re.IGNORECASE)
    return [line for line in run("apt-config", "dump").splitlines() if wanted.match(line)]


def bootstrap(tag):
    """A slim Debian with its python3. A foreign architecture is only extracted, never configured."""
    root, (suite, architecture) = WORK / tag, BASES[tag]
    if architecture == "amd64":
        options = ["--variant=apt", "--include=python3"]
        if suite == "bookworm":  # bullseye stays unmerged, and trixie is merged from the start
            options.append("--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr")
    else:
        options = ["--variant=extract", "--include=python3,base-files,libc-bin,libstdc++6"]
    options += [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "info", "locale")]
    options += [f"--aptopt={line}" for line in apt_settings()]
    run("mmdebstrap", f"--arch={architecture}", "--dpkgopt=force-unsafe-io", *options,
        suite, root, f"deb {apt_mirror()} {suite} main")  # fmt: skip
    for name in HOST_FILES:
        (root / name).unlink(missing_ok=True)
    return tag


def base(tag):
    """Turn a bootstrapped tree into a one-layer image, and keep its libstdc++ for the cases."""
    root, (_, architecture) = WORK / tag, BASES[tag]
    run("umoci", "new", "--image", f"{STORE}:{tag}")
    run("umoci", "config", "--image", f"{STORE}:{tag}", "--os=linux", f"--architecture={architecture}",
        f"--config.env=PATH={SYSTEM_PATH}", "--config.cmd=python3")  # fmt: skip
    copy(tag, tag, root, "/")
    for library in root.glob(f"{LIBDIR[1:]}/libstdc++.so.6.*"):
        (WORK / f"libstdc++-{tag}").mkdir()
        shutil.copy(library, WORK / f"libstdc++-{tag}" / "libstdc++.so.6")
    shutil.rmtree(root)
    say(f"base {tag}")


@contextmanager
def new_layer(parent, tag):
    """Yield a tar file that becomes the next layer."""
    path = WORK / "layer.tar"
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as layer:
        yield layer
    run("umoci", "raw", "add-layer", "--image", f"{STORE}:{parent}", "--tag", tag, path)
    path.unlink()


def copy(parent, tag, source, destination, opaque=False):
    """A layer with the tree at source. The opaque marker comes last, where a careless reader trips on it."""
    with new_layer(parent, tag) as layer:
        for directory in reversed(Path(destination).parents):
            layer.add(source, f".{directory}", recursive=False)
        layer.add(source, f".{destination}".rstrip("/"))
        if opaque:
            layer.addfile(tarfile.TarInfo(f".{destination}/.wh..wh..opq"))


def whiteout(parent, tag, path):
    run("umoci", "insert", "--image", f"{STORE}:{parent}", "--tag", tag, "--whiteout", path)


def configure(parent, tag, *env, workdir=None):
    options = [f"--config.env={item}" for item in env] + ([f"--config.workingdir={workdir}"] if workdir else [])
    run("umoci", "config", "--image", f"{STORE}:{parent}", "--tag", tag, *options)


def links(parent, tag, *entries):
    """A layer of (kind, path, target) links."""
    with new_layer(parent, tag) as layer:
        for kind, path, target in entries:
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.type, entry.mode = kind, 0o777 if kind == tarfile.SYMTYPE else 0o644
            entry.linkname = target if kind == tarfile.SYMTYPE else target.lstrip("/")
            layer.addfile(entry)


def install(directory, requirements, platform="x86_64-manylinux_2_36"):
    """Install the wheels that pip would choose for Python 3.11 on bookworm."""
    run("uv", "pip", "install", "--no-deps", "--only-binary=:all:", "--link-mode=copy", "--python-version=3.11",
        f"--python-platform={platform}", "--target", directory, *requirements)  # fmt: skip


def venv(parent, tag, requirements, python="/usr/bin/python3", architecture="amd64"):
    """A layer with a venv made by the image's own interpreter, first on PATH."""
    machine = {"amd64": "x86_64", "arm64": "aarch64"}[architecture]
    with unpacked(parent, commit_as=tag) as root:
        with emulator(root, architecture) as prefix:
            run(*in_root(root, [*prefix, python, "-B", "-m", "venv", "--without-pip", VENV]))
        install(root / VENV[1:] / "lib/python3.11/site-packages", requirements, f"{machine}-manylinux_2_36")
    configure(tag, tag, f"PATH={VENV}/bin:{SYSTEM_PATH}", f"VIRTUAL_ENV={VENV}")


def apt_install(parent, tag, *packages):
    script = (
        f"apt-get update && apt-get install -y --no-install-recommends {' '.join(packages)}"
        " && apt-get clean && rm -r /var/lib/apt/lists/* /var/log/apt/*"
    )
    with unpacked(parent, commit_as=tag) as root:
        for name in ("etc/hosts", "etc/resolv.conf"):
            shutil.copy(f"/{name}", root / name)
        (root / "etc/apt/sources.list").write_text(f"deb {apt_mirror()} bookworm main\n")
        (root / "etc/apt/apt.conf.d/99mmdebstrap").write_text("\n".join(apt_settings()) + "\n")
        run(*in_root(root, ["sh", "-c", script], [f"PATH={SYSTEM_PATH}", "DEBIAN_FRONTEND=noninteractive"]))
        for name in HOST_FILES:
            (root / name).unlink(missing_ok=True)


def multi_stage(builder, runtime, tag, *paths):
    """A real two-stage build that copies paths from the builder onto another base."""
    context = WORK / "buildah"
    context.mkdir()
    (context / "Containerfile").write_text(
        f"FROM oci:{STORE.name}:{builder} AS builder\nFROM oci:{STORE.name}:{runtime}\n"
        + "".join(f"COPY --from=builder {path} {path}\n" for path in paths)
        + f"ENV PATH={VENV}/bin:$PATH\n"
    )
    buildah = ["buildah", "--root", context / "root", "--runroot", context / "run", "--storage-driver=vfs"]
    run(*buildah, "build", "--isolation=chroot", "--tag=localhost/result", context, cwd=WORK)
    run(*buildah, "push", "localhost/result", f"oci:{STORE}:{tag}")
    shutil.rmtree(context)


# Writing the images and finding the truth


def export(tag, form, name):
    """Write the image in the given form and return its path."""
    if form.startswith("oci-dir"):
        path, transport, reference = OUT / name, "oci", "latest"
    elif form.startswith("oci-archive"):
        path, transport, reference = OUT / f"{name}.oci.tar", "oci-archive", "latest"
    else:
        path, transport, reference = OUT / f"{name}.docker.tar", "docker-archive", f"localhost/{name}:latest"
    options = ["--dest-compress", "--dest-compress-format=zstd"] if form.endswith("zstd") else []
    run("skopeo", "copy", *options, f"oci:{STORE}:{tag}", f"{transport}:{path}:{reference}")
    if config_of(f"{transport}:{path}")["rootfs"] != config_of(f"oci:{STORE}:{tag}")["rootfs"]:
        sys.exit(f"{name}: the exported layers are not the ones that were tested")
    if form == "docker-archive-gz":
        run("gzip", "-1", path)
        path = Path(f"{path}.gz")
    share_blobs(path)
    return path


def share_blobs(layout):
    """Save disk space: layouts hold hard links to one copy of each blob."""
    for blob in layout.glob("blobs/sha256/*"):
        original = STORE / "blobs/sha256" / blob.name
        if original.exists():
            blob.unlink()
            os.link(original, blob)


def try_imports(tag, python):
    """Map each distribution in the image to its import's output, or to None if it loads."""
    image = config_of(f"oci:{STORE}:{tag}")
    env, cwd = image["config"]["Env"], image["config"].get("WorkingDir") or "/"
    outcomes = {}
    with unpacked(tag) as root, emulator(root, image["architecture"]) as prefix:
        records = [*root.glob("opt/venv/lib/*/site-packages/*.dist-info"), *root.glob("app/deps/*.dist-info")]
        for name in sorted({record.name.split("-")[0].lower().replace("_", "-") for record in records} & set(IMPORTS)):
            command = in_root(root, [*prefix, python, "-B", "-c", IMPORTS[name]], env, cwd)
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
            outcomes[name] = (done.stderr or f"exit status {done.returncode}") if done.returncode else None
    return f"linux/{image['architecture']}", outcomes


def case(name, form, about, probe="numpy", broken=(), mentions=(), python=f"{VENV}/bin/python"):
    """Export the tag `name`, run its imports and record the outcome."""
    platform, outcomes = try_imports(name, python)
    failed = [distribution for distribution, output in outcomes.items() if output]
    if failed != sorted(broken):
        surprises.append(f"{name}: expected {sorted(broken)} to fail, but saw {outcomes}")
    output = outcomes[probe] or ""
    lines = output.splitlines()
    # numpy wraps the loader's message in a page of advice, so prefer the line with the cause in it.
    errors = [line for line in lines if re.search(r"Error: \S", line)]
    causes = [line for line in errors if any(text in line for text in mentions)]
    error = (causes[:1] or errors[-1:] or lines[-1:] or [""])[0]
    truth.append({
        "name": name, "about": about, "path": export(name, form, name).name, "format": form,
        "platform": platform, "python": python, "probe": IMPORTS[probe], "loads": not output,
        "error": error, "broken": failed, "mentions": list(mentions),
    })  # fmt: skip
    say(f"{name}: {error or 'loads'}")


def multi_platform(name, *tags):
    """One layout whose nested index lists several of the cases above; each keeps its own truth."""
    storage = WORK / "buildah"
    buildah = ["buildah", "--root", storage / "root", "--runroot", storage / "run", "--storage-driver=vfs"]
    run(*buildah, "manifest", "create", "localhost/list")
    for tag in tags:
        run(*buildah, "manifest", "add", "localhost/list", f"oci:{STORE}:{tag}")
    run(*buildah, "manifest", "push", "--all", "localhost/list", f"oci:{OUT / name}:latest")
    shutil.rmtree(storage)
    share_blobs(OUT / name)
    for entry in [entry for entry in truth if entry["name"] in tags]:
        truth.append(entry | {
            "name": f"{name}-{entry['platform'].split('/')[1]}", "path": name, "format": "oci-dir",
            "about": f"The image {entry['name']} as one platform of a multi-platform index.",
        })  # fmt: skip


# The cases


def slim_cases():
    venv("bookworm", "healthy", [NUMPY, PILLOW])
    case("healthy", "docker-archive", "A slim image with numpy and pillow in a venv.")
    for form in ("oci-dir", "oci-dir-zstd", "oci-archive", "docker-archive-gz"):
        name = f"healthy-{form}"
        truth.append(truth[0] | {"name": name, "path": export("healthy", form, name).name, "format": form})

    install(WORK / "opencv", [OPENCV])
    copy("healthy", "opencv-no-libgl", WORK / "opencv", f"{VENV}/lib/python3.11/site-packages")
    shutil.rmtree(WORK / "opencv")
    case("opencv-no-libgl", "oci-archive", "opencv-python needs libraries that a slim image lacks.",
         "opencv-python", ["opencv-python"], ["libGL.so.1"])  # fmt: skip
    apt_install("opencv-no-libgl", "opencv-fixed", "libgl1", "libglib2.0-0")
    case("opencv-fixed", "oci-archive-zstd", "A later layer installs libgl1 and libglib2.0-0.", "opencv-python")


def layer_cases():
    missing = {"broken": ["numpy"], "mentions": ["libstdc++.so.6"]}
    soname, real_file = f"{LIBDIR}/libstdc++.so.6", f"{LIBDIR}/libstdc++.so.6.0.30"
    runtime = "/opt/runtime/lib"

    whiteout("healthy", "whiteout", real_file)
    case("whiteout", "docker-archive", "A whiteout deletes libstdc++; its symlink and cache entry remain.", **missing)

    copy("whiteout", "env-absent", WORK / "libstdc++-bookworm", runtime)
    case("env-absent", "oci-dir", "libstdc++ is only in a directory that the loader does not search.", **missing)
    configure("env-absent", "env-fixes", f"LD_LIBRARY_PATH={runtime}")
    case("env-fixes", "oci-dir", "The same layers, with that directory in ENV LD_LIBRARY_PATH.")
    configure("env-absent", "env-workdir", "LD_LIBRARY_PATH=/usr/local/lib:", workdir=runtime)
    case("env-workdir", "oci-dir", "An empty LD_LIBRARY_PATH element means WORKDIR, where libstdc++ lies.")
    copy("healthy", "env-breaks", WORK / "libstdc++-trixie", runtime)
    configure("env-breaks", "env-breaks", f"LD_LIBRARY_PATH={runtime}")
    case("env-breaks", "oci-archive", "ENV LD_LIBRARY_PATH puts a libstdc++ built for a newer glibc first.",
         broken=["numpy"], mentions=["GLIBC_2.38", f"{runtime}/libstdc++.so.6"])  # fmt: skip

    (WORK / "notes").mkdir()
    (WORK / "notes/README").write_text("This directory replaces the one below it.\n")
    copy("env-fixes", "opaque", WORK / "notes", "/opt/runtime", opaque=True)
    case("opaque", "oci-dir", "An opaque directory hides the subdirectory that held libstdc++.", **missing)
    copy("env-breaks", "opaque-refilled", WORK / "libstdc++-bookworm", runtime, opaque=True)
    case("opaque-refilled", "oci-dir", "An opaque directory hides a bad libstdc++ and keeps its own good one.")

    run("umoci", "insert", "--image", f"{STORE}:whiteout", "--tag=unpadded-layer",
        WORK / "libstdc++-bookworm/libstdc++.so.6", real_file)  # fmt: skip
    case("unpadded-layer", "oci-dir", "umoci 0.4 insert restores libstdc++ in a tar that stops at its last data byte.")

    links("env-absent", "symlinks", (tarfile.SYMTYPE, "/opt/current", "/../../opt/runtime"))
    links("symlinks", "symlinks",
          (tarfile.SYMTYPE, "/etc/alternatives/libstdc++", "/opt/current/lib/libstdc++.so.6"),
          (tarfile.SYMTYPE, soname, "/etc/alternatives/libstdc++"))  # fmt: skip
    case("symlinks", "oci-dir", "libstdc++ is reached by three absolute symlinks in two layers, one with /../..")
    links("whiteout", "symlink-dangling", (tarfile.SYMTYPE, soname, real_file))
    case("symlink-dangling", "oci-dir", "An absolute symlink whose target a bookworm host has and the image lacks.",
         **missing)  # fmt: skip

    pair = WORK / "pair"
    pair.mkdir()
    shutil.copy(WORK / "libstdc++-bookworm/libstdc++.so.6", pair / "a-first-name")
    os.link(pair / "a-first-name", pair / "libstdc++.so.6")
    copy("whiteout", "hardlink", pair, runtime)
    whiteout("hardlink", "hardlink", f"{runtime}/a-first-name")
    configure("hardlink", "hardlink", f"LD_LIBRARY_PATH={runtime}")
    case("hardlink", "docker-archive", "libstdc++ is a hard link; a later layer deletes the name that has the data.")
    links("env-absent", "hardlink-lower", (tarfile.LNKTYPE, real_file, f"{runtime}/libstdc++.so.6"))
    whiteout("hardlink-lower", "hardlink-lower", "/opt/runtime")
    case("hardlink-lower", "oci-dir", "A hard link to a lower layer's file, later deleted (overlay may refuse it).")


def multi_stage_cases():
    multi_stage("healthy", "trixie", "other-python", VENV)
    case("other-python", "oci-dir", "A Python 3.11 venv copied onto a base whose python3 is 3.13.",
         broken=["numpy", "pillow"], mentions=["3.11", "3.13"])  # fmt: skip

    install(WORK / "deps", [BCRYPT])
    copy("bullseye", "older-glibc-target", WORK / "deps", "/app/deps")
    configure("older-glibc-target", "older-glibc-target", "PYTHONPATH=/app/deps")
    case("older-glibc-target", "oci-dir", "An abi3 wheel chosen on bookworm, put on bullseye's PYTHONPATH.",
         "bcrypt", ["bcrypt"], ["GLIBC_2.34"], python="/usr/bin/python3")  # fmt: skip

    # A portable Python 3.11 travels with the venv, so that only the base differs between these images.
    python = WORK / "python"
    run("micromamba", "create", "--yes", "--always-copy", "--prefix", python, "--relocate-prefix=/opt/python",
        "--channel=conda-forge", "--no-pyc", "python=3.11",
        env=os.environ | {"MAMBA_REGISTER_ENVS": "false"})  # fmt: skip
    for unused in ("conda-meta", "include", "share"):
        shutil.rmtree(python / unused)
    copy("bookworm", "portable", python, "/opt/python")
    shutil.rmtree(python)
    venv("portable", "execstack-bookworm", [*CTRANSLATE2, BCRYPT], python="/opt/python/bin/python3.11")
    case("execstack-bookworm", "oci-dir", "glibc 2.36 accepts a library that wants an executable stack.",
         "ctranslate2")  # fmt: skip
    with unpacked("execstack-bookworm") as root:
        for parent, tag in (("trixie", "execstack-trixie"), ("bullseye", "older-glibc")):
            copy(parent, tag, root / "opt", "/opt")
            configure(tag, tag, f"PATH={VENV}/bin:{SYSTEM_PATH}")
    case("execstack-trixie", "oci-dir", "The same Python and venv on glibc 2.41, which refuses that library.",
         "ctranslate2", ["ctranslate2"], ["libctranslate2", "executable stack"])  # fmt: skip
    case("older-glibc", "oci-dir", "The same Python and venv on glibc 2.31, too old for bcrypt's wheel.",
         "bcrypt", ["bcrypt"], ["GLIBC_2.34"])  # fmt: skip


def arm64_cases():
    venv("arm64-base", "arm64-healthy", [NUMPY, PILLOW], architecture="arm64")
    case("arm64-healthy", "oci-archive", "An arm64 image with an unmerged /usr and no ld.so.cache.")
    install(WORK / "x86", [BCRYPT])
    copy("arm64-healthy", "arm64-x86-wheel", WORK / "x86", f"{VENV}/lib/python3.11/site-packages")
    case("arm64-x86-wheel", "oci-dir", "An x86-64 wheel in an arm64 image; the loader calls the file missing.",
         "bcrypt", ["bcrypt"], ["_bcrypt.abi3.so"])  # fmt: skip
    multi_platform("multi-platform", "arm64-x86-wheel", "healthy")


def main():
    if os.geteuid():
        sys.exit("it must run as root")
    if absent := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"not installed: {' '.join(absent)}")
    if OUT.exists() and any(OUT.iterdir()):
        sys.exit(f"{OUT} is not empty")
    WORK.mkdir(parents=True)
    run("umoci", "init", "--layout", STORE)
    with ThreadPoolExecutor(len(BASES)) as pool:
        for tag in pool.map(bootstrap, BASES):
            base(tag)
    slim_cases()
    layer_cases()
    multi_stage_cases()
    arm64_cases()
    (OUT / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")
    shutil.rmtree(WORK)
    say(f"{len(truth)} entries in {OUT / 'truth.json'}")
    if surprises:
        sys.exit("\n".join(surprises))


if __name__ == "__main__":
    main()
