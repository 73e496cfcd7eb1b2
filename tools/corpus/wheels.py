"""For pairs of a healthy environment and a wheel, compare the verdict before installing with the outcome after."""

import subprocess
import sys
import tempfile
from pathlib import Path

import abiscan
from tools.corpus import build as corpus

CASES = Path(__file__).parents[2] / "testdata/cases"
NMS = "import torch, torchvision; torchvision.ops.nms(torch.zeros(1, 4), torch.ones(1), 0.5)"
PAIRS = [
    ("healthy-torch-2-2-family", "torchvision==0.14.1", NMS),
    ("healthy-torch-2-2-family", "torchvision==0.17.2", NMS),
    ("healthy-torch-2-2-family", "nvidia-cudnn-cu12==9.1.0.70", "import torch"),
    ("healthy-torch-2-2-family", "nvidia-nccl-cu11==2.14.3", "import torch"),
    ("healthy-torch-2-2-family", "numpy==2.0.2", "import torch; torch.ones(1).numpy()"),
    ("healthy-onnxruntime-gpu", "autoawq-kernels==0.0.6", "import torch, awq_ext"),
    ("healthy-preloaded", "pyarrow==18.0.0", "import pymongoarrow.lib"),
    ("healthy-science", "pandas==2.0.3", "import pandas"),
]


def errors(report):
    return sorted((each.code, each.distributions) for each in report.findings if each.severity == "error")


def agrees(name, requirement, probe):
    case = corpus.load(CASES / f"{name}.toml")
    prefix = corpus.build(case, corpus.DEFAULT_HOME)
    with tempfile.TemporaryDirectory(dir=corpus.DEFAULT_HOME) as scratch:
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", f"--python-version={case['python']}"]
        subprocess.run([sys.executable, "-m", "pip", *download, "-d", scratch, requirement], check=True)
        wheel, copy = next(Path(scratch).glob("*.whl")), Path(scratch, "copy")
        before = errors(abiscan.scan(wheel, python=prefix))
        # Hard links are safe here, since uv replaces files and never writes into them.
        subprocess.run(["cp", "-al", prefix, copy], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--no-deps", "-p", copy / "bin/python", wheel], check=True)
        works = subprocess.run([copy / "bin/python", "-B", "-c", probe], capture_output=True).returncode == 0
        after = errors(abiscan.scan(copy))
    print(f"{requirement} on {name}: {'works' if works else 'fails'}; before {before}, after {after}", flush=True)
    return before == after and works != bool(before)


if __name__ == "__main__":
    right = sum(agrees(*pair) for pair in PAIRS)
    print(f"{right} of {len(PAIRS)} right")
    sys.exit(right < len(PAIRS))
