"""Small root filesystems and images, made from the running interpreter by real tools."""

import re
import shutil
import sysconfig
from pathlib import Path

from testdata.toolchain import run

SITE = "/opt/venv/lib/python{}/site-packages".format(sysconfig.get_config_var("py_version_short"))


def copy_into(root, *paths):
    for path in paths:
        target = Path(f"{root}{path}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def copy_program(root, program):
    copy_into(root, program, *re.findall(r"(/\S+) \(0x", run("ldd", program)))


def make_root(root, host, built):
    """The interpreter, with just enough of its library to be recognised, and a venv in /opt/venv."""
    copy_program(root, host.python)
    copy_into(root, f"{sysconfig.get_path('stdlib')}/os.py")
    shutil.copytree(built.prefix, root / "opt/venv", symlinks=True)
    (root / "etc").mkdir()
    (root / "usr").mkdir(exist_ok=True)
    (root / "etc/debian_version").touch()
    (root / "bin").mkdir(exist_ok=True)
    (root / "bin/sh").touch()  # without one, advice takes it for an image that RUN does not work in
    return root


class Layout:
    """An OCI layout with one image, built up by umoci."""

    def __init__(self, path, root, *settings):
        self.path, self.image = path, f"{path}:latest"
        run("umoci", "init", "--layout", path)
        run("umoci", "new", "--image", self.image)
        self.insert(root, "/")
        self.configure("--config.env=PATH=/opt/venv/bin:/bin", *settings)

    def insert(self, *arguments):
        run("umoci", "insert", "--rootless", "--image", self.image, *arguments)

    def configure(self, *settings):
        run("umoci", "config", "--image", self.image, *settings)

    def export(self, destination, *options):
        run("skopeo", "--insecure-policy", "copy", *options, f"oci:{self.image}", destination)
