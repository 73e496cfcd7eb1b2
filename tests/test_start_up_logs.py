"""`abiscan explain` on the failures inside a module's own start-up."""
# ruff: noqa: E501

import json
from dataclasses import asdict

import pytest

import abiscan
from abiscan.diagnosis.logged import LoggedFailure
from abiscan.logs.parties import with_other_party
from abiscan.model import Module
from tests.support import REPOSITORY
from tests.test_logs import ESCAPES, WRAPPERS

LOGS = REPOSITORY / "testdata/logs/start-up"
SITE = "/v/lib/python3.11/site-packages"
TRACEBACK = f'Traceback (most recent call last):\n  File "{SITE}/app/__init__.py", line 3, in <module>\n    import x\n'
DUMP = f"""
Thread 0x00007f01 (most recent call first):
  File "{SITE}/tqdm/_monitor.py", line 60 in run

Current thread 0x00007f02 (most recent call first):
  File "<frozen importlib._bootstrap>", line 241 in _call_with_frames_removed
  File "/usr/lib/python3.11/importlib/__init__.py", line 126 in import_module
  File "{SITE}/app/__init__.py", line 3 in <module>
  File "{SITE}/_pytest/main.py", line 9 in main
"""
GREW = "RuntimeWarning: {} size changed, may indicate binary incompatibility. Expected 8 from C header, got 16 from PyObject"


def only_finding(log, code, distributions, words):
    [finding] = abiscan.explain(log).findings
    assert (finding.code, finding.severity, finding.distributions) == (code, "error", distributions)
    text = json.dumps(asdict(finding) | {"loader_message": ""})
    assert [word for word in words if word not in text] == []
    assert finding.fixes
    return finding


REAL = {
    "cython-class-renamed-randomgen": ("cython-abi", "randomgen", ["another numpy", "SeedlessSequence"]),
    "cython-module-missing-dwave": ("cython-abi", "dwave", ["another dimod", "dimod.cyqmbase"]),
    "cython-signature-cherab": ("cython-abi", "cherab", ["another raysect", "PyObject *(AffineMatrix3D *, int"]),
    "cython-size-gevent-greenlet": ("cython-abi", "gevent", ["another greenlet", "152 bytes", "40 bytes"]),
    "cython32-function-missing-pplpy": ("cython-abi", "ppl", ["another cysignals", "_do_raise_exception"]),
    "leftover-pyarrow-pip-over-conda": ("cython-abi", "pyarrow", ["different builds", "104 bytes"]),
    "startup-numba-numpy124": ("start-up-failed", "numba", ["_internal"]),
    "cython-size-grew-gevent-crash": ("cython-abi", None, ["Python crashed", "another greenlet", "has grown"]),
}


@pytest.mark.parametrize("name", REAL)
def test_what_real_packages_print(name):
    code, package, words = REAL[name]
    log = (LOGS / f"{name}.log").read_text()
    finding = only_finding(log, code, (package,) if package else (), words)
    forms = [escape(log) for escape in ESCAPES.values()] + ["\n".join(wrap(log, 120)) for wrap in WRAPPERS.values()]
    noise = "step 1 loss 0.5\n" * 20_000
    for form in [*forms, noise + log + noise]:
        assert [each.headline for each in abiscan.explain(form).findings] == [finding.headline], form[:2000]


RAISED = [
    ("ValueError: lib.a.T has the wrong size, try recompiling. Expected 8, got 16", "cython-abi", '"needs", "text": "lib.a.T of 16'),
    ("ValueError: __builtin__.type has the wrong size, try recompiling", "cython-abi", "another Python"),
    ("ValueError: lib.T size changed, may indicate binary incompatibility. Expected 8 from C header, got 16-24 from PyObject", "cython-abi", "16 bytes"),
    ("TypeError: lib.a.T is not a type object", "cython-abi", "lib.a.T"),
    ("ImportError: lib.a does not export expected C variable count", "cython-abi", "count"),
    ("TypeError: C variable lib.a.v has wrong signature (expected int (*)(int), got long)", "cython-abi", "int (*)(int)"),
    ("AttributeError: module 'lib.a' has no attribute '__pyx_capi__'", "cython-abi", "another lib"),
    ("TypeError: Shared Cython type cython_function_or_method has the wrong size, try recompiling", "cython-abi", "options"),
    ("KeyError: '__pyx_vtable__'", "start-up-failed", "gave up"),
    ("RuntimeError: Module 'a' has already been imported. Re-initialisation is not supported.", "initialized-twice", "Cython"),
    ("ImportError: Interpreter change detected - this module can only be loaded into one interpreter per process.", "initialized-twice", "mod_wsgi"),
    ("ImportError: PyO3 modules compiled for CPython 3.8 or older may only be initialized once per interpreter process", "initialized-twice", "PyO3"),
    ("ImportError: PyO3 modules do not yet support subinterpreters, see", "initialized-twice", "second interpreter"),
    ("ImportError: cannot load module more than once per process", "initialized-twice", "twice"),
    ('ImportError: generic_type: type "Thing" is already registered!', "registered-twice", "Thing with pybind11"),
    ('ImportError: generic_type: type "B" referenced unknown base type "ns::A<int>"', "unknown-type", "ns::A<int>"),
    ("ImportError: arg(): could not convert default argument into a Python object (type not registered yet?).", "unknown-type", "pybind11"),
    ("TypeError: Couldn't build proto file into descriptor pool: duplicate file name a/b.proto", "registered-twice", "a/b.proto"),
    ("TypeError: Descriptors cannot not be created directly.", "version-check", "protobuf<3.21"),
    ("VersionError: Detected incompatible Protobuf Gencode/Runtime versions when loading a.proto: gencode 5.28.1 runtime 5.27.0. Runtime", "version-check", "protobuf~=5.28.1"),
    ("ImportError: cffi extension module '_a' uses an unknown version tag 0x2801. This module might need a more recent version of cffi than the one currently installed, which is 1.5.2", "version-check", "newer cffi"),
    ("RuntimeError: the sip module implements API v12.0 to v12.7 but the app.QtCore module requires API v12.8", "version-check", "12.7"),
    ("RuntimeError: Detected that PyTorch and TorchAudio were compiled with different CUDA versions. PyTorch has CUDA version 11.7 whereas TorchAudio has CUDA version 11.8. Please", "version-check", "same index"),
    ("Setting it to 2 or higher will suppress the warning messages totally.\nHeaders are 1.10.4, library is 1.10.5", "version-check", "another HDF5"),
    ("SystemError: execution of module app._a failed without setting an exception", "start-up-failed", "app._a"),
    ("ImportError: dlopen: cannot load any more object with static TLS", "static-tls", "import app before"),
]  # fmt: skip


@pytest.mark.parametrize(("message", "code", "word"), RAISED)
def test_an_exception_is_blamed_on_the_last_frame(message, code, word):
    only_finding(TRACEBACK + message, code, ("app",), [word])


OWN_CHECKS = [
    ("pycurl: libcurl link-time version (7.58.0) is older than compile-time version (7.62.0)", "pycurl", "7.58.0"),
    ("pycurl: libcurl link-time ssl backends (nss, gnutls) do not include compile-time ssl backend (openssl)", "pycurl", "nss, gnutls"),
    ("Version mismatch: this is the 'cffi' package version 1.15.1, located in '/a/cffi/api.py'.  When we import the top-level '_cffi_backend' extension module, we get version 1.14.0, located in '/usr/lib/_cffi_backend.so'.", "cffi", "/usr/lib/_cffi_backend.so"),
    ("xmlsec.InternalError: (-1, 'lxml & xmlsec libxml2 library version mismatch')", "xmlsec", "lxml"),
    ("ImportError: Numba needs NumPy 2.0 or less. Got NumPy 2.1.", "numba", "numpy==2.0.*"),
    ("ImportError: Numba needs NumPy 1.22 or greater", "numba", "numpy>=1.22"),
    ("ImportError: The _imaging extension was built for another version of Pillow or PIL:\nCore version: 9.0.1\nPillow version: 10.1.0", "pil", "9.0.1"),
    ("SystemError: The installed pydantic-core version (2.1.0) is incompatible with the current pydantic version, which requires 2.41.5. If", "pydantic", "pydantic-core==2.41.5"),
]  # fmt: skip


@pytest.mark.parametrize(("message", "package", "word"), OWN_CHECKS)
def test_a_check_that_names_its_own_package(message, package, word):
    only_finding(TRACEBACK + message, "version-check", (package,), [word])


FATAL = [
    ("Fatal Python error: Segmentation fault", "crash", "loading app crashed Python: compiled code died of SIGSEGV"),
    ("Fatal Python error: Illegal instruction", "unsupported-cpu", "app uses an instruction"),
    ("File already exists in database: a.proto\nFatal Python error: Aborted", "registered-twice", "a.proto"),
    (": CommandLine Error: Option 'help' registered more than once!\nFatal Python error: Aborted", "registered-twice", "LLVM"),
    ('Critical nanobind error: nanobind::detail::nb_type_new("B"): base type "ns::A" not known to nanobind!\nFatal Python error: Aborted', "unknown-type", "ns::A"),
    ('Critical nanobind error: refusing to add duplicate key "cpu" to enumeration "a.Device"!', "registered-twice", "a.Device"),
    ("Critical nanobind error: encountered an unrecoverable error condition.\nFatal Python error: Aborted", "crash", "nanobind gave up"),
    ("This program requires version 3.7.0 of the Protocol Buffer runtime library, but the installed version is 2.6.1.  Please", "version-check", "2.6.1"),
    ("Cannot mix incompatible Qt library (5.15.2) with this library (5.15.8)\nFatal Python error: Aborted", "version-check", "5.15.8"),
]  # fmt: skip


@pytest.mark.parametrize(("message", "code", "word"), FATAL)
def test_a_death_is_blamed_on_the_innermost_frame_of_its_thread(message, code, word):
    unrelated = f"{SITE}/other/x.py:1: UserWarning: old\n"
    only_finding(f"{unrelated}{message}\n{DUMP}", code, ("app",), [word])


def test_a_crash_in_the_users_own_code_blames_no_package():
    log = "Fatal Python error: Segmentation fault\n" + DUMP.replace(f"{SITE}/app/", "/home/me/")
    assert only_finding(log, "crash", (), []).files == ("/home/me/__init__.py",)


def test_an_illegal_instruction_is_blamed_on_the_import_that_was_typed():
    log = '$ python -c "import polars"\nIllegal instruction (core dumped)'
    assert "marked" not in only_finding(log, "unsupported-cpu", ("polars",), ["polars uses an instruction"]).cause


def test_a_crash_without_a_trace_says_how_to_get_one():
    assert "PYTHONFAULTHANDLER=1" in abiscan.explain("Segmentation fault (core dumped)").remark


@pytest.mark.parametrize(
    "log",
    [
        GREW.format("greenlet.greenlet"),
        GREW.format("numpy.random.bit_generator.BitGenerator"),
        "RuntimeWarning: lib.T size changed, may indicate binary incompatibility. Expected 96, got 88",
        "RuntimeWarning: nanobind: type 'Device' was already registered!",
        "RuntimeWarning: to-Python converter for Thing already registered; second conversion method ignored.",
        "Unable to register cuFFT factory: Attempting to register factory for plugin cuFFT when one has already been",
        "UserWarning: h5py is running against HDF5 1.10.5 when it was built against 1.10.4, this may cause problems",
        "application will continue at your own risk.\nHeaders are 1.10.4, library is 1.10.5",
        "UserWarning: Protobuf gencode version 5.28.3 is exactly one major version older than the runtime version",
        "Fatal Python error: init_fs_encoding: failed to get the Python codec of the filesystem encoding",
        "  File \"a.pyx\", line 12, in init a\nAttributeError: module 'numpy' has no attribute 'float'",
        "  File \"a.pyx\", line 1, in init a\nModuleNotFoundError: No module named 'requests'",
    ],
)
def test_warnings_and_pythons_own_errors_are_no_findings(log):
    assert abiscan.explain(log).findings == ()


def test_the_usual_warning_about_pythons_classes_does_not_explain_a_crash():
    only_finding(
        f"{GREW.format('builtins.type')}\nFatal Python error: Segmentation fault\n{DUMP}", "crash", ("app",), []
    )


def test_two_packages_that_one_exporter_breaks_are_one_finding():
    failure = 'Traceback (most recent call last):\n  File "x.pyx", line 1, in init {}.x\nImportError: lib.a does not export expected C function {}\n'
    only_finding(failure.format("one", "f") + failure.format("two", "g"), "cython-abi", ("one", "two"), ["one and two"])


@pytest.mark.parametrize(
    ("failure", "other"),
    [
        (LoggedFailure("registered-twice", "", name="Thing", kind="type"), "same"),
        (LoggedFailure("unknown-type", "", expected="ns::Base<int>"), "apart"),
    ],
)
def test_the_other_party_is_told_by_its_registry(failure, other, tmp_path):
    modules = []
    for name, registry, text in [("app", 4, True), ("same", 4, True), ("apart", 5, True), ("unrelated", 4, False)]:
        types = "Thing\0N2ns4BaseIiEE\0" if text else ""
        (tmp_path / name).write_text(f"\0{types}__pybind11_internals_v{registry}_gcc__\0")
        modules.append(Module(f"{name}._core", str(tmp_path / name), name, True))
    assert with_other_party(failure._replace(tool="pybind11", package="app"), modules).provider == other
