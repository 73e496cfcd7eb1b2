"""The NVIDIA driver's libraries. They come from the host at run time, so their absence is no fault."""

import re

# Each pattern of sonames, with the symbols that those libraries would supply.
_DRIVER = (
    (r"libcuda\.so(\.1)?", rb"cu[A-Z]|cudbg"),
    (r"libnvidia-ml\.so(\.1)?", rb"nvml"),
    (r"libnvcuvid\.so(\.1)?", rb"cuvid"),
    (r"libnvidia-encode\.so(\.1)?", rb"NvEncodeAPI"),
    (r"libnvidia-opticalflow\.so(\.1)?", rb"NvOF"),
    (r"libnvoptix\.so(\.1)?", rb"optix|rt[A-Z]"),
    (r"libdxcore\.so", rb"D3DKMT|DXCore"),
    (r"(libcudadebugger|libnvidia-[-\w]+|lib\w+_nvidia)\.so[.\d]*", rb"_*[nN][vV]"),
)
_CONTAINER_TOOLS = "libnvidia-container"  # an ordinary system library, despite its name


def driver_symbols(soname: str) -> re.Pattern[bytes] | None:
    """What the library would supply if it is the driver's; otherwise None."""
    if soname.startswith(_CONTAINER_TOOLS):
        return None
    return next((re.compile(symbols) for names, symbols in _DRIVER if re.fullmatch(names, soname)), None)
