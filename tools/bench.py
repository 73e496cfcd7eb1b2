"""Times each interface on small and large, healthy and broken input, beside its peer where there is one.

    python -m tools.bench [scan] [explain] [scaling] [image]

Environments are built into $CORPUS_HOME on first use. The image needs root, umoci, skopeo and 20 GB of disk.
"""

import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

from tools.corpus import build as corpus
from tools.corpus.score import ABISCAN, speed, timed

TESTDATA = Path(__file__).parent.parent / "testdata"
rows = []


def case(name):
    return corpus.load(TESTDATA / "cases" / f"{name}.toml")


def prefix(name):
    return corpus.build(case(name), corpus.DEFAULT_HOME)


def measure(label, *command, status=0, runs=5, peer=None):
    results = [timed(list(map(str, command)), dict(os.environ)) for _ in range(runs + (runs > 1))][-runs:]
    if {result[2] for result in results} != {status}:
        sys.exit(f"{label}: exit status {results[0][2]}, not {status}")
    seconds = statistics.median(result[0] for result in results)
    rows.append(
        [label, f"{seconds:.2f}", max(result[1] for result in results), f"{peer / seconds:.1f}x" if peer else ""]
    )
    return seconds


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)


def scan(scratch):
    large, small, broken = prefix("healthy-ml-workstation"), scratch / "small", prefix("torchvision-nms-missing")
    speed(case("healthy-ml-workstation"), 0)
    run(corpus.interpreter("3.11"), "-m", "venv", "--without-pip", small)
    run("uv", "pip", "install", "-q", "-p", small, "psycopg2-binary==2.9.10")
    measure("scan, small", *ABISCAN, small)
    measure("scan, small, broken twin", *ABISCAN, prefix("vendored-libs-not-copied"), status=1)
    measure("scan, torch 2.7", *ABISCAN, prefix("healthy-bitsandbytes"))
    measure("scan, torch 2.7, broken torchvision", *ABISCAN, broken, status=1)
    measure("scan, large", *ABISCAN, large)
    measure("scan, large and broken (vLLM)", *ABISCAN, prefix("vllm-after-torch-upgrade"), status=1)
    measure("one package of large", *ABISCAN, next(large.glob("lib/*/site-packages/pandas")))
    for form in ("json", "markdown", "github", "sarif"):
        measure(f"--format {form}, broken torchvision", *ABISCAN, broken, "--format", form, status=1)
    measure("API, large", sys.executable, "-c", "import abiscan, sys; abiscan.scan(sys.argv[1])", large)
    measure("why torch._C, large", *ABISCAN, "why", "torch._C", large)
    run(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", "--python-version=3.11",
        "-d", scratch, "torchvision==0.21.0")  # fmt: skip
    measure("wheel on large", *ABISCAN, next(scratch.glob("*.whl")), "--python", large, status=1)


def explain(scratch):
    pasted = TESTDATA / "logs/pasted-two-ranks.log"
    measure("explain, pasted error", *ABISCAN, "explain", pasted, status=1)
    with open(scratch / "long.log", "w") as log:
        step = 0
        while log.tell() < 100 << 20:
            step += 1
            log.write(
                f"[rank{step % 8}]: step {step} loss {1 / step:.6f} lr 3e-4 tokens/s 41233 checkpoint not found\n"
            )
            log.write(pasted.read_text() * (step % 5000 == 0))
    measure("explain, 100 MB log", *ABISCAN, "explain", scratch / "long.log", status=1)


def scaling(scratch):
    """Copies of one real distribution, with at most 256 open files."""
    run("uv", "pip", "install", "-q", "--python-version=3.11", "--target", scratch / "one", "markupsafe==3.0.2")
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    info = next(scratch.glob("one/*.dist-info"))
    for count in (300, 3000):
        run(corpus.interpreter("3.11"), "-m", "venv", "--without-pip", venv := scratch / f"venv{count}")
        site = next(venv.glob("lib/*/site-packages"))
        for number in range(count):
            shutil.copytree(scratch / "one/markupsafe", site / f"copy{number}")
            record = shutil.copytree(info, site / f"copy{number}-1.dist-info") / "RECORD"
            record.write_text(record.read_text().replace("markupsafe/", f"copy{number}/"))
        measure(f"{count} distributions", *ABISCAN, venv, runs=3)


def image(scratch):
    venv, layout = prefix("healthy-ml-workstation"), f"{scratch}/oci:latest"
    base = (venv / "bin/python").resolve().parent.parent
    linked = subprocess.run(
        ["ldd", *base.glob("lib/python3*/lib-dynload/*.so"), *venv.glob("lib/*/*/*/*.so")],
        capture_output=True,
        text=True,
    )
    libraries = set(re.findall(r"\s(/lib(?:64)?/\S+) \(0x", linked.stdout))
    run("umoci", "init", "--layout", scratch / "oci")
    run("umoci", "new", "--image", layout)
    layers = (
        ["--dereference", *sorted({*libraries, "/lib/x86_64-linux-gnu/libresolv.so.2"})],
        [f"--exclude={base}/lib/*/site-packages/*", base],
        [venv],
    )
    for files in layers:
        run("tar", "-cf", scratch / "layer.tar", *files, stderr=subprocess.DEVNULL)
        run("umoci", "raw", "add-layer", "--image", layout, scratch / "layer.tar")
    (scratch / "layer.tar").unlink()
    run("umoci", "config", "--image", layout, f"--config.env=PATH={venv}/bin")
    peer = measure("umoci unpack", "umoci", "unpack", "--image", layout, scratch / "bundle", runs=1)
    shutil.rmtree(scratch / "bundle")
    measure("image, OCI with gzip", *ABISCAN, scratch / "oci", runs=2, peer=peer)
    run("skopeo", "copy", "-q", f"--tmpdir={scratch}", f"oci:{layout}", f"docker-archive:{scratch}/image.tar:app:1")
    measure("image, docker save", *ABISCAN, scratch / "image.tar", runs=2, peer=peer)


def main():
    parts = {part.__name__: part for part in (scan, explain, image, scaling)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
    print(tabulate(rows, ["", "seconds", "peak MiB", "against its peer"], tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
