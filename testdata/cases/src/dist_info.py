"""Register hand-built files as an installed distribution: dist_info.py NAME VERSION FILE..."""

import base64
import hashlib
import sys
import sysconfig
from pathlib import Path

name, version, *files = sys.argv[1:]
site = Path(sysconfig.get_paths()["platlib"])
info = Path("{}-{}.dist-info".format(name.replace("-", "_"), version))
python = "cp{}{}".format(*sys.version_info)
abi = python + sys.abiflags
texts = {
    "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
    "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{abi}-linux_x86_64\n",
    "INSTALLER": "pip\n",
}
(site / info).mkdir()
for file, text in texts.items():
    (site / info / file).write_text(text)
    files.append(str(info / file))
with open(site / info / "RECORD", "w") as record:
    for file in files:
        data = (site / file).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        print(file, "sha256=" + digest, len(data), sep=",", file=record)
    print(info / "RECORD", "", "", sep=",", file=record)
