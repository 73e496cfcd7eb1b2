"""Which package supplies a library that wheels commonly leave to the system."""

import re
from typing import NamedTuple

from abiscan.wording import natural


class Supplier(NamedTuple):
    apt: str = ""
    dnf: str = ""
    apk: str = ""
    conda: str = ""
    wheel: str = ""


# By the soname up to `.so`. In an apt name, {} is the soname's number.
_SYSTEM = {
    "libGL": Supplier("libgl1", "mesa-libGL", "mesa-gl", "libgl"),
    "libEGL": Supplier("libegl1", "mesa-libEGL", "mesa-egl", "libegl"),
    "libGLU": Supplier("libglu1-mesa", "mesa-libGLU", "glu", "libglu"),
    "libOpenGL": Supplier("libopengl0", "libglvnd-opengl", "", "libopengl"),
    "libOpenCL": Supplier("ocl-icd-libopencl1", "ocl-icd", "opencl-icd-loader", "ocl-icd"),
    **dict.fromkeys(
        ("libglib-2.0", "libgthread-2.0", "libgobject-2.0", "libgio-2.0"),
        Supplier("libglib2.0-0", "glib2", "glib", "libglib"),
    ),
    "libstdc++": Supplier("libstdc++6", "libstdc++", "libstdc++", "libstdcxx-ng"),
    "libgcc_s": Supplier("libgcc-s1", "libgcc", "libgcc", "libgcc-ng"),
    "libgomp": Supplier("libgomp1", "libgomp", "libgomp", "libgomp"),
    "libatomic": Supplier("libatomic1", "libatomic", "libatomic", "libgcc-ng"),
    "libgfortran": Supplier("libgfortran{}", "libgfortran", "libgfortran", "libgfortran"),
    "libopenblas": Supplier("libopenblas0", "openblas", "openblas", "libopenblas"),
    "libblas": Supplier("libblas3", "blas", "blas", "libblas"),
    "libcblas": Supplier("libatlas3-base", "blas", "cblas", "libcblas"),
    "liblapack": Supplier("liblapack3", "lapack", "lapack", "liblapack"),
    "libtbb": Supplier("libtbb{}", "tbb", "onetbb", "tbb"),
    "libX11": Supplier("libx11-6", "libX11", "libx11", "xorg-libx11"),
    "libXext": Supplier("libxext6", "libXext", "libxext", "xorg-libxext"),
    "libXrender": Supplier("libxrender1", "libXrender", "libxrender", "xorg-libxrender"),
    "libSM": Supplier("libsm6", "libSM", "libsm", "xorg-libsm"),
    "libICE": Supplier("libice6", "libICE", "libice", "xorg-libice"),
    "libxcb": Supplier("libxcb1", "libxcb", "libxcb", "libxcb"),
    "libxkbcommon": Supplier("libxkbcommon0", "libxkbcommon", "libxkbcommon", "libxkbcommon"),
    "libfontconfig": Supplier("libfontconfig1", "fontconfig", "fontconfig", "fontconfig"),
    "libfreetype": Supplier("libfreetype6", "freetype", "freetype", "freetype"),
    "libdbus-1": Supplier("libdbus-1-3", "dbus-libs", "dbus-libs", "dbus"),
    "libcairo": Supplier("libcairo2", "cairo", "cairo", "cairo"),
    "libpango-1.0": Supplier("libpango-1.0-0", "pango", "pango", "pango"),
    "libpangoft2-1.0": Supplier("libpangoft2-1.0-0", "pango", "pango", "pango"),
    "libvips": Supplier("libvips42", "vips", "vips", "libvips"),
    "libz": Supplier("zlib1g", "zlib", "zlib", "libzlib"),
    "libbz2": Supplier("libbz2-1.0", "bzip2-libs", "libbz2", "bzip2"),
    "liblzma": Supplier("liblzma5", "xz-libs", "xz-libs", "xz"),
    "libexpat": Supplier("libexpat1", "expat", "libexpat", "libexpat"),
    "libffi": Supplier("libffi{}", "libffi", "libffi", "libffi"),
    **dict.fromkeys(("libssl", "libcrypto"), Supplier("libssl{}", "openssl-libs", "openssl", "openssl")),
    "libcrypt": Supplier("libcrypt1", "libxcrypt-compat", "", "libxcrypt"),
    "libcurl": Supplier("libcurl4", "libcurl", "libcurl", "libcurl"),
    "libxml2": Supplier("libxml2", "libxml2", "libxml2", "libxml2"),
    "libgssapi_krb5": Supplier("libgssapi-krb5-2", "krb5-libs", "krb5-libs", "krb5"),
    "libsqlite3": Supplier("libsqlite3-0", "sqlite-libs", "sqlite-libs", "libsqlite"),
    "libpq": Supplier("libpq5", "libpq", "libpq", "libpq"),
    "libmariadb": Supplier("libmariadb3", "mariadb-connector-c", "mariadb-connector-c", "mariadb-connector-c"),
    "libodbc": Supplier("unixodbc", "unixODBC", "unixodbc", "unixodbc"),
    "libhdf5": Supplier("", "hdf5", "hdf5", "hdf5"),
    "libmagic": Supplier("libmagic1", "file-libs", "libmagic", "libmagic"),
    "libzbar": Supplier("libzbar0", "zbar-libs", "libzbar", "zbar"),
    "libusb-1.0": Supplier("libusb-1.0-0", "libusb1", "libusb", "libusb"),
    "libsndfile": Supplier("libsndfile1", "libsndfile", "libsndfile", "libsndfile"),
    "libportaudio": Supplier("libportaudio2", "portaudio", "portaudio", "portaudio"),
    "libasound": Supplier("libasound2", "alsa-lib", "alsa-lib", "alsa-lib"),
    "libpulse": Supplier("libpulse0", "pulseaudio-libs", "libpulse", "pulseaudio-client"),
    "libsox": Supplier("libsox-dev", "sox-devel", "sox-dev", "sox"),
    **dict.fromkeys(
        ("libavutil", "libavcodec", "libavformat", "libavfilter", "libavdevice", "libswscale", "libswresample"),
        Supplier("ffmpeg", "ffmpeg-free", "ffmpeg-libs", "ffmpeg"),
    ),
    "libmpi": Supplier("libopenmpi-dev", "openmpi", "openmpi", "openmpi"),
    "libnuma": Supplier("libnuma1", "numactl-libs", "numactl", "libnuma"),
    "libibverbs": Supplier("libibverbs1", "libibverbs", "rdma-core", "rdma-core"),
}

# NVIDIA's wheel and conda names, and the CUDA release behind each soname number that is not that release's own.
_CUDA: dict[str, tuple[str, str, dict[int, int]]] = {
    "libcudart": ("cuda-runtime", "cuda-cudart", {}),
    "libcublas": ("cublas", "libcublas", {}),
    "libcublasLt": ("cublas", "libcublas", {}),
    "libcufft": ("cufft", "libcufft", {10: 11, 11: 12, 12: 13}),
    "libcurand": ("curand", "libcurand", {10: 0}),
    "libcusolver": ("cusolver", "libcusolver", {11: 0, 12: 13}),
    "libcusparse": ("cusparse", "libcusparse", {12: 0}),
    "libcusparseLt": ("cusparselt", "cusparselt", {0: 0}),
    "libcupti": ("cuda-cupti", "cuda-cupti", {}),
    "libnvrtc": ("cuda-nvrtc", "cuda-nvrtc", {}),
    "libnvJitLink": ("nvjitlink", "libnvjitlink", {}),
    "libnvToolsExt": ("nvtx", "cuda-nvtx", {1: 0}),
    "libnvjpeg": ("nvjpeg", "libnvjpeg", {}),
    "libcufile": ("cufile", "libcufile", {0: 0}),
    "libcudnn": ("cudnn", "cudnn", {7: 0, 8: 0, 9: 0}),
    "libnccl": ("nccl", "nccl", {2: 0}),
    "libnvshmem_host": ("nvshmem", "libnvshmem", {3: 0}),
}
_ALWAYS_SUFFIXED = ("cudnn", "nccl", "nvshmem", "cusparselt")  # from CUDA 13 the other wheels drop `-cu13`

# The library behind each prefix of CUDA's symbols, longer prefixes first.
_CUDA_SYMBOLS = {
    "nccl": "libnccl.so.2",
    "cublasLt": "libcublasLt.so",
    "cublas": "libcublas.so",
    "cudnn": "libcudnn.so",
    "__nvJitLink": "libnvJitLink.so",
    "cuda": "libcudart.so",
    "cupti": "libcupti.so",
}

# What a compiler links for the code that it generates. A build that calls the wrong driver leaves one out.
COMPILER_RUNTIMES = ("libstdc++", "libm", "libgomp", "libatomic", "libgfortran", "libquadmath", "libgcc_s", "libmvec")

# Versions that mark a feature of the linker, and the first glibc with each. Later markers were backported widely.
_GLIBC_MARKERS = {"GLIBC_ABI_DT_RELR": "2.36"}

# The first GCC whose libstdc++ defines each version.
_GCC = {
    **{f"GLIBCXX_3.4.{n}": gcc for n, gcc in enumerate((4, 5, 6, 7, 7, 8, 9, 9, 9, 11, 12, 13, 13, 14, 15), 20)},
    **{f"CXXABI_1.3.{n}": gcc for n, gcc in enumerate((4, 5, 6, 7, 9, 11, 13, 14), 8)},
}


def stem(soname: str) -> str:
    """What all generations of a library have in common: `libavutil` for `libavutil-1a2b3c4d.so.59`."""
    return re.sub(r"(-[0-9a-f]{8})*(\.so(\..*)?)?$", "", soname.rpartition("/")[2], count=1)


def generation(soname: str) -> str:
    return soname.partition(".so.")[2]


def cuda_release(soname: str) -> int | None:
    """The major release of CUDA that a soname belongs to; 0 where several share it; None if it is not CUDA's."""
    number = re.match(r"\d{1,3}", generation(soname))
    if stem(soname) not in _CUDA:
        return None
    return _CUDA[stem(soname)][2].get(int(number[0]), int(number[0])) if number else 0


def supplier(soname: str, cuda: int = 12) -> Supplier | None:
    """`cuda` decides where the soname does not."""
    release = cuda_release(soname)
    if release is not None:
        wheel, conda, _ = _CUDA[stem(soname)]
        release = release or cuda
        suffix = f"-cu{release}" if release < 13 or wheel in _ALWAYS_SUFFIXED else ""
        pin = f"=={generation(soname)}.*" if wheel == "cudnn" and generation(soname).isdigit() else ""
        return Supplier(conda=conda, wheel=f"nvidia-{wheel}{suffix}{pin}" if release >= 11 else "")
    name = stem(soname)
    found = _SYSTEM.get(name) or _SYSTEM.get(f"lib{name}") or _SYSTEM.get(re.sub(r"-\d+$", "", name))
    return found and found._replace(apt=found.apt.format(generation(soname)))


def cuda_library_of(symbol: str) -> str:
    """Return the CUDA library that a symbol belongs to, if any."""
    return next((soname for prefix, soname in _CUDA_SYMBOLS.items() if symbol.startswith(prefix)), "")


def glibc_for(versions: list[str]) -> str | None:
    """Return the first glibc that has all of some versions, or None if one of them belongs to no known release."""
    releases = [_GLIBC_MARKERS.get(each, each.removeprefix("GLIBC_")) for each in versions if each.startswith("GLIBC_")]
    if not all(release[:1].isdigit() for release in releases):
        return None
    return max(releases, key=natural, default=None)


def gcc_for(versions: list[str]) -> int | None:
    """Return the first GCC whose libstdc++ has all of some versions."""
    return max((_GCC[version] for version in versions if version in _GCC), default=None)
