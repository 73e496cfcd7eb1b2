"""Images, root filesystems and wheels."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import tarfile
import time

import pytest

import abiscan
from abiscan.elf.blob import BytesBlob
from abiscan.roots.tar import Member, Type
from abiscan.roots.tree import TreeRoot
from testdata.parts import ext, lib, text
from testdata.scenarios import EXT, NEEDS_A, A, alpha, stale_alpha
from testdata.toolchain import run
from tests.images import SITE, Layout, make_root
from tests.support import BROKEN, HEALTHY, IMPORTS_EXT, command, loads, need_tools, shell, shown, wheel_of

UNDEFINED, MISSING = [("error", "undefined-symbol")], [("error", "missing-library")]


@pytest.fixture
def image(make, host, tmp_path):
    need_tools("umoci", "skopeo")

    def build(*parts, name="image", settings=()):
        return Layout(tmp_path / name, make_root(tmp_path / f"{name}-root", host, make(*parts)), *settings)

    return build


def test_every_form_gives_the_same_verdict(image, tmp_path):
    layout = image(*BROKEN)
    layout.export(f"docker-archive:{tmp_path}/docker.tar:app:1")
    layout.export(f"oci-archive:{tmp_path}/oci.tar:latest")
    layout.export(f"oci:{tmp_path}/zstd:latest", "--dest-compress", "--dest-compress-format=zstd")
    shell("gzip -1 <docker.tar >docker.tgz; tar cf export.tar -C image-root .; cp docker.tar no-suffix", tmp_path)
    for name in ("image", "image-root", "docker.tar", "docker.tgz", "oci.tar", "zstd", "export.tar", "no-suffix"):
        report = abiscan.scan(tmp_path / name)
        assert shown(report) == UNDEFINED, name
        assert report.environments[0].prefix == "/opt/venv"
    for script in ("abiscan - <docker.tar", "cat docker.tgz | abiscan -", "abiscan <(cat oci.tar)"):
        assert "error[undefined-symbol]" in shell(script, tmp_path).stdout, script


def test_a_large_library_is_judged_from_its_tables_alone(image):
    padding = "const char padding[9 << 20] = {1};"
    assert shown(abiscan.scan(image(alpha(code=padding), EXT).path)) == []
    assert shown(abiscan.scan(image(alpha(code=padding, uses="gone"), EXT, name="bad").path)) == UNDEFINED


def test_nothing_of_the_host_leaks_in(image, monkeypatch, make):
    layout, on_host = image(ext("libresolv.so.2 libalpha.so.1")), make(*HEALTHY)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{on_host.site}/pkg/libs")
    assert abiscan.scan(layout.path).findings[0].libraries == ("libresolv.so.2", A)


def test_findings_name_the_step_and_speak_dockerfile(image):
    layout = image(
        alpha(),
        EXT,
        lib("pkg/libs/libGL.so.1"),
        ext("libGL.so.1", "pkg/gui$SUFFIX", init="PyInit_gui"),
        text("pkg/__init__.py", "from . import gui"),
    )
    assert abiscan.scan(layout.path).findings[0].fixes[0].command == f'ENV LD_LIBRARY_PATH="{SITE}/pkg/libs"'
    layout.configure(f"--config.env=LD_LIBRARY_PATH={SITE}/pkg/libs")
    assert shown(abiscan.scan(layout.path)) == []
    assert shown(abiscan.scan(layout.path, env={"LD_LIBRARY_PATH": ""})) == MISSING
    step = "|1 TOKEN=hunter2 /bin/sh -c rm libGL.so.1"
    layout.insert(f"--history.created_by={step}", "--whiteout", f"{SITE}/pkg/libs/libGL.so.1")
    done = command(layout.path)
    assert "deleted libGL.so.1  RUN\n" in done.stdout
    assert "hunter2" not in done.stdout
    [finding] = abiscan.scan(image(ext("libGL.so.1"), name="slim").path).findings
    assert finding.fixes[0].command == "RUN apt-get update && apt-get install -y --no-install-recommends libgl1"


def test_a_cuda_stub_ahead_of_the_driver_is_a_warning(image):
    layout = image(
        lib("$PREFIX/stubs/libcuda.so.1"),
        ext("libcuda.so.1"),
        settings=["--config.env=LD_LIBRARY_PATH=/opt/venv/stubs"],
    )
    assert shown(abiscan.scan(layout.path)) == [("warning", "cuda-stub")]


def test_platforms_names_and_attestations(image, tmp_path):
    one, two = (
        image(*HEALTHY, settings=["--architecture=amd64"]),
        image(*BROKEN, name="two", settings=["--architecture=arm64"]),
    )
    two.export(f"oci:{one.path}:second")
    index = json.loads((one.path / "index.json").read_text())
    attestation = {"annotations": {"vnd.docker.reference.type": "attestation-manifest"}}
    index["manifests"].append(index["manifests"][0] | attestation)
    (one.path / "index.json").write_text(json.dumps(index))
    assert shown(abiscan.scan(one.path, platform="linux/amd64")) == []
    assert (
        shown(abiscan.scan(one.path, platform="linux/arm64")) == shown(abiscan.scan(f"{one.path}:second")) == UNDEFINED
    )
    assert "only linux/amd64, linux/arm64" in command(one.path, "--platform", "linux/s390x").stderr
    image(*BROKEN, name="three", settings=["--architecture=amd64"]).export(f"oci:{one.path}:third")
    assert "latest, second, third: choose one" in command(one.path).stderr


def test_damage_is_exit_2_with_the_cause(image, tmp_path):
    layout = image(*HEALTHY)
    layout.export(f"docker-archive:{tmp_path}/docker.tar:app:1")
    whole = (tmp_path / "docker.tar").read_bytes()
    blob = max(layout.path.glob("blobs/sha256/*"), key=os.path.getsize)
    packed, at = blob.read_bytes(), whole.index(b"GNU C Library")

    def refusal(target):
        done = command(target)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    for data, words in (
        (whole[: len(whole) // 2], "cut short"),
        (whole[:at] + b"X" + whole[at + 1 :], "does not match its digest"),
    ):
        (tmp_path / "bad.tar").write_bytes(data)
        assert words in refusal(tmp_path / "bad.tar")
    blob.write_bytes(packed[: len(packed) // 2])
    assert "cut short" in refusal(layout.path)
    blob.unlink()
    assert "is absent" in refusal(layout.path)


def test_limits_and_a_full_disk(image, tmp_path):
    huge = tarfile.TarInfo("huge")
    huge.size = 1 << 40
    (tmp_path / "huge.tar").write_bytes(huge.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    assert "limit of 200 GiB" in command(tmp_path / "huge.tar").stderr

    assert "is not an environment" in command("/dev/zero").stderr

    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = command(image(*HEALTHY).path, preexec_fn=little_room)
    assert (done.returncode, "TMPDIR" in done.stderr) == (2, True)


def test_progress_is_reported(image):
    calls = []
    abiscan.scan(image(*HEALTHY).path, progress=lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1] > 0


def test_layer_rules():
    def file(name, content=b""):
        return Member(name, Type.FILE, blob=BytesBlob(content))

    root = TreeRoot()
    root.apply(
        [
            file("usr/lib/a", b"old"),
            file("d/x"),
            Member("lib", Type.SYMLINK, "/../usr/lib"),
            Member("h", Type.HARD_LINK, "usr/lib/a"),
        ]
    )
    root.apply(
        [file("d/y"), file("d/.wh..wh..opq"), file("usr/lib/.wh.a"), file("lib/b", b"new"), file("../../escape")]
    )
    assert (root.names("/d"), root.names("/usr/lib"), root.read("/h"), root.read("/lib/../lib/b")) == (
        ["y"],
        ["b"],
        b"old",
        b"new",
    )
    assert "escape" in root.names("/")


def test_registry_through_real_skopeo(image, tmp_path, monkeypatch):
    need_tools("docker-registry")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (tmp_path / "registry.yml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {tmp_path}/data}}}}\nhttp: {{addr: '{address}'}}\n"
    )
    (settings := tmp_path / ".config/containers").mkdir(parents=True)
    (settings / "registries.conf").write_text(f'[[registry]]\nlocation = "{address}"\ninsecure = true\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    with subprocess.Popen(["docker-registry", "serve", tmp_path / "registry.yml"], stdout=-3, stderr=-3) as server:
        try:
            layout = image(*BROKEN)
            for _ in range(100):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0:
                        break
                time.sleep(0.1)
            layout.export(f"docker://{address}/app:1", "--dest-tls-verify=false")
            assert shown(abiscan.scan(f"registry:{address}/app:1")) == UNDEFINED
            assert "skopeo failed" in command(f"registry:{address}/absent:1").stderr
        finally:
            server.kill()


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_engines_through_a_stand_in(engine, image, tmp_path):
    image(*BROKEN).export(f"docker-archive:{tmp_path}/docker.tar:app:1")
    env = {"PATH": str(tmp_path)}
    assert f"{engine} is not installed: install" in command(f"{engine}:app:1", env=env).stderr
    save = f"exec {shutil.which('cat')} {tmp_path}/docker.tar"
    script = f'#!/bin/sh\n[ "$*" = "save app:1" ] && {save}\necho no such image >&2; exit 1\n'
    (tmp_path / engine).write_text(script)
    (tmp_path / engine).chmod(0o755)
    assert command(f"{engine}:app:1", env=env).returncode == 1
    assert f"{engine} failed: no such image" in command(f"{engine}:other", env=env).stderr


def test_enroot_file_with_its_variables(make, host, tmp_path):
    need_tools("mksquashfs", "unsquashfs")
    root = make_root(tmp_path / "root", host, make(stale_alpha("$PREFIX/old"), *HEALTHY))
    (root / "etc/rc").touch()
    (root / "etc/environment").write_text("PATH=/opt/venv/bin\nLD_LIBRARY_PATH=/opt/venv/old\n")
    run("mksquashfs", root, tmp_path / "app.sqsh", "-quiet", "-noD")
    assert "LD_LIBRARY_PATH brings in" in abiscan.scan(tmp_path / "app.sqsh").findings[0].headline


def test_apptainer_file(make, host, tmp_path):
    need_tools("mksquashfs", "unsquashfs", "apptainer")
    run("mksquashfs", make_root(tmp_path / "root", host, make(*BROKEN)), tmp_path / "root.sqsh", "-quiet", "-noD")
    run("apptainer", "sif", "new", tmp_path / "app.sif")
    partition = ["--datatype=4", "--parttype=2", "--partfs=1", "--partarch=2"]
    run("apptainer", "sif", "add", *partition, tmp_path / "app.sif", tmp_path / "root.sqsh")
    assert shown(abiscan.scan(tmp_path / "app.sif")) == UNDEFINED


@pytest.mark.parametrize(
    ("installed", "replacement", "works"),
    [
        (BROKEN, HEALTHY, True),
        (HEALTHY, BROKEN, False),
        (HEALTHY, (EXT, IMPORTS_EXT), False),
        ((ext(uses="gone"),), (alpha(), ext(NEEDS_A, "pkg/_ext.abi3.so", runpath="$ORIGIN/libs")), True),
    ],
)
def test_a_wheel_gets_the_verdict_of_installing_it(installed, replacement, works, make, tmp_path):
    built, wheel = make(*installed), wheel_of(make(*replacement), "pkg", tmp_path)
    before = abiscan.scan(wheel, python=built.prefix / "bin/python")
    assert built.imports() is built.loads, "the environment is untouched"
    shell(
        f"pip --python {built.prefix}/bin/python install -q --force-reinstall --no-deps {wheel}", tmp_path
    ).check_returncode()
    assert loads(before) is built.imports() is works
    assert shown(before) == shown(built.scan())


def test_a_corrupt_wheel_is_exit_2(make, tmp_path):
    built = make(*HEALTHY)
    wheel = wheel_of(built, "pkg", tmp_path)
    data = wheel.read_bytes()
    at = data.index(A.encode()) + 200
    for damaged in (data[:-30], data[:at] + bytes(50) + data[at + 50 :]):
        wheel.write_bytes(damaged)
        assert command(wheel, "--python", built.prefix).returncode == 2
