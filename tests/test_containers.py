"""How an image would really run: its user, its command and its working directory. Also odd layers, and secrets."""

import hashlib
import io
import json
import shutil
import tarfile
import threading
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

import abiscan
from abiscan.config import Options
from abiscan.elf.blob import BytesBlob
from abiscan.environment.installation import Installation
from abiscan.roots.archive import read_tar
from abiscan.roots.base import System
from abiscan.roots.scratch import Scratch
from abiscan.roots.sparse import SparseFile
from abiscan.roots.tar import Member, Type
from abiscan.roots.tree import TreeRoot
from abiscan.sources.launch import find_launch
from abiscan.sources.targets import resolve
from testdata.toolchain import run
from tests.images import SITE, make_root
from tests.support import BROKEN, HEALTHY, IMPORTS_EXT, command, shown

UNDEFINED = [("error", "undefined-symbol")]
PYTHON = SITE.split("/")[-2]
SECRET = "s3cr3t"


class Image:
    """A root with a venv in /opt/venv, to be changed and then saved as `docker save` would."""

    def __init__(self, root, base):
        self.root, self.base, self.site = root, base, root / SITE[1:]
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n")
        (root / "etc/group").write_text("staff:x:50:other,app\n")

    def move_packages(self, folder):
        shutil.copytree(self.site, f"{self.root}{folder}", dirs_exist_ok=True)
        shutil.rmtree(self.site)

    def save(self, step="COPY", modes=None, **settings):
        def own(member):
            member.mode, member.uid, member.gid = (modes or {}).get(member.name[1:], (0o755, 0, 0))
            return member

        with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
            archive.add(self.root, ".", filter=own)
        config = {
            "config": {"Env": ["PATH=/opt/venv/bin"]} | settings,
            "history": [{"created_by": step, "comment": SECRET}],
            "rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
        }
        path = self.root.with_name("image")
        path.mkdir(exist_ok=True)
        (path / "layer.tar").write_bytes(layer.getvalue())
        (path / "config.json").write_text(json.dumps(config))
        (path / "manifest.json").write_text('[{"Config": "config.json", "Layers": ["layer.tar"]}]')
        return path


@pytest.fixture
def image(make, host, tmp_path):
    base = host.python.rpartition("/bin/")[0]
    return lambda *parts: Image(make_root(tmp_path / "root", host, make(*parts, IMPORTS_EXT)), base)


def unreadable(path):
    with ExitStack() as cleanup:
        selection = next(resolve([str(path)], Options(), cleanup, lambda done, total: None))
        return [each.path for each in Installation(selection).unreadable]


@pytest.mark.parametrize("user", ["app", "1000", "app:staff"])
def test_the_users_own_site_is_scanned(user, image):
    built = image(*BROKEN)
    built.move_packages(f"/home/app/.local/lib/{PYTHON}/site-packages")
    env = [f"PATH={built.base}/bin"]
    assert shown(abiscan.scan(built.save(User=user, Env=env))) == UNDEFINED
    assert shown(abiscan.scan(built.save(Env=env))) == []


@pytest.mark.parametrize("name", ["pkg", "pkg/__init__.py", "pkg/libs/libalpha.so.1"])
def test_file_modes_hold_for_the_user(name, image):
    built, path = image(*HEALTHY), f"{SITE}/{name}"
    for user, ownership, may_read in (
        ("app", (0o700, 0, 0), False),
        ("app", (0o700, 1000, 0), True),
        ("app", (0o750, 0, 50), True),
        ("app:1000", (0o750, 0, 50), False),
        ("4711", (0o750, 0, 0), True),
        ("", (0o700, 1000, 0), True),
    ):
        saved = built.save(User=user, modes={path: ownership})
        assert unreadable(saved) == ([] if may_read else [path]), (user, ownership)
        assert abiscan.scan(saved).exit_status() == int(not may_read)


def test_a_projects_closed_data_folder_is_no_error(image):
    built = image(*HEALTHY)
    for name in ("pyproject.toml", "pgdata/PG_VERSION", "service/__init__.py"):
        (built.root / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (built.root / "app" / name).touch()
    closed = dict.fromkeys(("/app/pgdata", "/app/service"), (0o700, 0, 0))
    assert unreadable(built.save(User="app", WorkingDir="/app", modes=closed)) == ["/app/service"]


def test_a_user_who_cannot_start_python(image):
    built = image(*HEALTHY)
    report = abiscan.scan(built.save(User="app", modes={built.base: (0o700, 0, 0)}))
    assert report.exit_status() == 2
    assert "no permission to read" in report.unscanned[0].reason
    with pytest.raises(abiscan.ScanError, match="USER is not in"):
        abiscan.scan(built.save(User="nobody"))


@pytest.mark.parametrize(
    "settings",
    [
        {"WorkingDir": "/var/task", "Cmd": ["python", "app.py"]},
        {"WorkingDir": "/var/task", "Cmd": ["gunicorn", "app:app"]},
        {"Cmd": ["python", "-u", "/var/task/app.py"]},
        {"Cmd": ["/bin/sh", "-c", "cd /var/task && exec python -m app"]},
        {"Cmd": ["env", "PYTHONPATH=/var/task", "python"]},
        {"Env": ["PATH=/opt/venv/bin", "LAMBDA_TASK_ROOT=/var/task"], "Cmd": ["app.handler"]},
    ],
)
def test_the_programs_own_packages_are_scanned(settings, image):
    built = image(*BROKEN)
    built.move_packages("/var/task")
    assert shown(abiscan.scan(built.save(**settings))) == UNDEFINED


def test_packages_under_another_pythons_folder(image):
    built = image(*HEALTHY)
    built.move_packages(f"{built.base}/lib/python3.7/site-packages")
    module = next(built.root.rglob("_ext.*"))
    module.rename(module.with_name("_ext.cpython-37m-x86_64-linux-gnu.so"))
    assert shown(abiscan.scan(built.save())) == [("error", "wrong-platform")]


def test_an_image_whose_modules_no_python_sees_is_no_pass(image):
    built = image(*HEALTHY)
    built.move_packages("/srv/.deps")
    shutil.rmtree(built.root / "opt/venv")
    with pytest.raises(abiscan.ScanError, match=r"/srv/\.deps/pkg/_ext"):
        abiscan.scan(built.save())


def file(name, content=""):
    return Member(name, Type.FILE, blob=BytesBlob(content.encode()))


def container(*words):
    root = TreeRoot()
    prefixes = ("usr", "venv", "app/.venv", "conda", "conda/envs/lab")
    entry = '#!/usr/bin/env bash\nset -e\nif [ -n "$X" ]; then\n PATH=/absent\nfi\n. /venv/bin/activate # on\nexec "$@"'
    root.apply(
        [
            *(file(f"{prefix}/bin/python") for prefix in prefixes),
            *(file(f"{prefix}/pyvenv.cfg") for prefix in prefixes[1:]),
            file("venv/bin/gunicorn", "#!/venv/bin/python\nimport gunicorn"),
            file("venv/bin/long", "#!/bin/sh\n'''exec' '/venv/bin/python' \"$0\" \"$@\"\n' '''\nimport long"),
            file("usr/bin/tool", "#!/usr/bin/env -S python -u\n"),
            file("entry.sh", entry),
            file("loop.sh", "#!/bin/sh\n/loop.sh; /loop.sh; /loop.sh"),
        ]
    )
    return System(root, {"PATH": "/usr/bin:/conda/bin"}, "/app", command=words)


@pytest.mark.parametrize(
    ("words", "prefix"),
    [
        (["python", "app.py"], "/usr"),
        (["tool"], "/usr"),
        (["/venv/bin/gunicorn"], "/venv"),
        (["/venv/bin/long"], "/venv"),
        (["/bin/sh", "-c", "python migrate.py && exec /venv/bin/python app.py"], "/venv"),
        (["bash", "-euo", "pipefail", "-c", "export PATH=/venv/bin${PATH:+:$PATH}; A=1 gunicorn"], "/venv"),
        (["/usr/bin/env", "-u", "X", "PATH=/venv/bin", "python"], "/venv"),
        (["tini", "-g", "--", "gosu", "app", "/entry.sh", "gunicorn"], "/venv"),
        (["uv", "run", "--no-sync", "app.py"], "/app/.venv"),
        (["poetry", "run", "python"], "/app/.venv"),
        (["conda", "run", "--no-capture-output", "-n", "lab", "python"], "/conda/envs/lab"),
        (["bash", "-lc", "conda activate lab && python"], "/conda/envs/lab"),
        (["sh", "-c", "D=$(dirname $0); export PATH=$D/venv/bin; python"], "/usr"),
        (["/loop.sh"], None),
        (["sh", "-c", "echo 'python"], None),
    ],
)
def test_the_python_that_a_command_runs(words, prefix):
    launch = find_launch(container(*words))
    assert (launch and launch.python) == (prefix and f"{prefix}/bin/python")


WORDS = ["sh", "-c", "-o", "env", "-S", "uv", "run", "python", "-m", "-X", "cd", ".", "activate", "conda", "/entry.sh"]


@given(st.lists(st.sampled_from([*WORDS, "$@", "${A:-$B}", "A=$A$A", ";", "'", "{", "fi", "#", "", "\0"]), max_size=9))
def test_any_command_gets_an_answer(words):
    for launch in (find_launch(container(*words)), find_launch(container("sh", "-c", " ".join(words), *words))):
        assert launch is None or launch.python.endswith("/bin/python")


@pytest.mark.parametrize("marker", ["lib/.wh..wh..opq", "lib/.wh.a", "lib/sub/.wh.b"])
def test_a_whiteout_does_not_reach_through_a_link_that_its_layer_replaces(marker):
    root = TreeRoot()
    root.apply([file("usr/lib/a"), file("usr/lib/sub/b"), Member("lib", Type.SYMLINK, "usr/lib")])
    root.apply([file(marker), Member("lib", Type.DIRECTORY), file("lib/new")])
    assert (root.names("/usr/lib"), root.names("/usr/lib/sub"), root.names("/lib")) == (["a", "sub"], ["b"], ["new"])


@pytest.mark.parametrize("form", ["--format=gnu", *(f"--sparse-version={each}" for each in ("0.0", "0.1", "1.0"))])
@pytest.mark.parametrize("create", ["-cSf", "-czSf"])
def test_sparse_files_read_as_they_were(form, create, tmp_path):
    with (tmp_path / "holes").open("wb") as holes:
        for number in range(1, 61):
            holes.seek(number << 16)
            holes.write(b"%d" % number)
        holes.truncate(5 << 20)
    (tmp_path / "after").write_text("next")
    run("tar", "-C", tmp_path, form, create, tmp_path / "a.tar", "holes", "after")
    scratch = Scratch()
    members = read_tar(BytesBlob((tmp_path / "a.tar").read_bytes()), lambda: scratch, lambda size: None, True)
    found = {member.name: member.blob.read(0, member.blob.size) for member in members}
    scratch.close()
    assert found == {name: (tmp_path / name).read_bytes() for name in ("holes", "after")}


@given(st.lists(st.tuples(st.integers(0, 9), st.binary(max_size=9))), st.integers(0, 99), st.integers(0, 99))
def test_any_range_of_a_sparse_file(pieces, offset, size):
    whole, layout = b"", []
    for hole, data in pieces:
        layout += [len(whole) + hole, len(data)]
        whole += bytes(hole) + data
    stored = BytesBlob(b"".join(data for _, data in pieces))
    assert SparseFile(stored, layout, len(whole)).read(offset, size) == whole[offset : offset + size]


def test_digests_are_checked_where_no_thread_can_start(image, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    saved = image(*BROKEN).save()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert shown(abiscan.scan(saved)) == UNDEFINED
    (saved / "layer.tar").write_bytes((saved / "layer.tar").read_bytes().replace(b"app:x", b"app:y"))
    with pytest.raises(abiscan.ScanError, match="does not match its digest"):
        abiscan.scan(saved)


@pytest.mark.parametrize(
    "step",
    [f"RUN |2 A=8.0 8.6 PAT={SECRET} /bin/bash -c pip install pkg", f"/bin/sh -c curl -u bob:{SECRET} x", SECRET],
)
def test_no_secret_of_an_image_reaches_a_report(step, image):
    built = image(*HEALTHY)
    (built.site / "pkg/libs/libalpha.so.1").write_text("damaged" * 20)
    saved = built.save(
        step,
        Env=["PATH=/opt/venv/bin", f"TOKEN={SECRET}", f"PIP_INDEX_URL=https://bob:{SECRET}@example.invalid"],
        Cmd=["sh", "-c", f"KEY={SECRET} python app.py --password {SECRET}"],
        Labels={"token": SECRET},
    )
    for form in ("text", "json", "markdown", "sarif", "github"):
        done = command(saved, "-vv", "--format", form)
        assert (done.returncode, SECRET in done.stdout + done.stderr) == (1, False)
    assert "step 1" in command(saved).stdout


@pytest.mark.parametrize(
    "target",
    [
        f"registry:bob:{SECRET}@example.invalid/app:1",
        f"registry://bob:a@b/{SECRET}@example.invalid/app@sha256:00",
        f"https://example.invalid/pkg.whl?token={SECRET}",
        "registry:app",
        "docker:app",
    ],
)
def test_no_credential_of_a_name_or_a_tool_reaches_a_report(target, make, tmp_path):
    for tool in ("skopeo", "docker"):
        (tmp_path / tool).write_text(f'#!/bin/sh\necho "$* Get /blob?Signature={SECRET}: unauthorized" >&2; exit 1\n')
        (tmp_path / tool).chmod(0o755)
    done = command(target, make().prefix, "--format=json", env={"PATH": str(tmp_path)})
    assert (done.returncode, SECRET in done.stdout + done.stderr, "log in" in done.stderr) == (2, False, True)
