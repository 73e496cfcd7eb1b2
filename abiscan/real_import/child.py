"""The program that the target's interpreter runs. abiscan passes it with -c, and never imports it.

It has to work on CPython 3.6, and to load no extension module of its own, which would change what is being tested.
It reads its orders from a file, imports each name in turn, and writes one line for each event.
"""

import faulthandler
import gc
import marshal
import os
import sys
from importlib.machinery import ExtensionFileLoader, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

LONGEST_TEXT = 16000
MOST_SHARED_BYTES = 512 << 20


class Descriptor:
    """An inherited file. Imported code may close it and open another under its number, or fork."""

    def __init__(self, number: int) -> None:
        self.number, self._inode, self._process = number, os.fstat(number).st_ino, os.getpid()
        os.set_inheritable(number, False)

    def is_ours(self) -> bool:
        try:
            return os.getpid() == self._process and os.fstat(self.number).st_ino == self._inode
        except OSError:
            return False


class Events:
    """Tells abiscan what happens. Each line is written at once, since the next instruction may crash."""

    def __init__(self, path: str) -> None:
        self._path, self._process = path, os.getpid()

    def tell(self, *event: object) -> None:
        if os.getpid() != self._process:  # imported code has forked
            return
        # Opened anew each time, because imported code may close every descriptor.
        with open(self._path, "ab") as file:
            file.write(ascii(event).encode() + b"\n")


class SharedCode:
    """Keeps compiled source in memory that all children share, so that each file is compiled once.

    Without it, an environment that has no .pyc files, as uv makes them, spends most of its time compiling.
    The memory holds records: two lengths, a key, and the marshalled code.
    """

    def __init__(self, number: int) -> None:
        self._memory, self._known_until = Descriptor(number), 0
        self._places: dict[bytes, tuple[int, int]] = {}

    def install(self) -> None:
        compile_source: Any = SourceFileLoader.source_to_code

        def source_to_code(loader: object, data: object, path: str, *rest: object, **options: object) -> "Any":
            is_plain = type(loader) is SourceFileLoader and isinstance(data, bytes) and not options
            if not (is_plain and self._memory.is_ours() and os.path.isfile(path)):
                return compile_source(loader, data, path, *rest, **options)
            status = os.stat(path)
            key = ascii((path, status.st_mtime_ns, status.st_size)).encode()
            return self._find(key) or self._keep(key, compile_source(loader, data, path, *rest))

        SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign,assignment]

    def _find(self, key: bytes) -> "Any":
        number, end = self._memory.number, os.fstat(self._memory.number).st_size
        while key not in self._places and self._known_until + 8 <= end:
            start = self._known_until
            lengths = os.pread(number, 8, start)
            key_size, code_size = int.from_bytes(lengths[:4], "little"), int.from_bytes(lengths[4:], "little")
            if start + 8 + key_size + code_size > end:
                break  # another child is still writing it
            self._places[os.pread(number, key_size, start + 8)] = code_size, start + 8 + key_size
            self._known_until = start + 8 + key_size + code_size
        return marshal.loads(os.pread(number, *self._places[key])) if key in self._places else None

    def _keep(self, key: bytes, code: "CodeType") -> "CodeType":
        if self._known_until < MOST_SHARED_BYTES:
            data = marshal.dumps(code)
            lengths = len(key).to_bytes(4, "little") + len(data).to_bytes(4, "little")
            os.write(self._memory.number, lengths + key + data)  # one write, at the end, so records do not mix
        return code


class Extensions:
    """Watches extension modules load, so that a crash has a name, and a failure that a `try` hides is seen."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.loaded: set[str] = set()
        self.raised: list[tuple[BaseException, str]] = []  # by a module's own code or by the loader, with its file

    def install(self) -> None:
        for method in ("create_module", "exec_module"):
            watched = self._watching(getattr(ExtensionFileLoader, method), completes=method == "exec_module")
            setattr(ExtensionFileLoader, method, watched)

    def _watching(self, method: "Callable[[Any, Any], Any]", completes: bool) -> "Callable[[Any, Any], Any]":
        def watched(loader: ExtensionFileLoader, subject: object) -> object:
            path = os.path.realpath(loader.path)
            self._events.tell("enter", path)
            try:
                result = method(loader, subject)
            except BaseException as error:
                if not any(each.endswith(".py") for each in frames_of(error)):
                    self.raised.append((error, path))
                self._events.tell("refused", path)
                raise
            if completes:
                self.loaded.add(path)
            self._events.tell("loaded" if completes else "leave", path)
            return result

        return watched

    def behind(self, chain: "list[BaseException]") -> str:
        """Return the file of the innermost module that raised one of some exceptions."""
        return next((path for error, path in self.raised if any(error is link for link in chain)), "")


def frames_of(error: BaseException) -> "list[str]":
    files, entry = [], error.__traceback__
    while entry:
        files.append(entry.tb_frame.f_code.co_filename)
        entry = entry.tb_next
    return files


def chain_of(error: BaseException) -> "list[BaseException]":
    """List an exception and those behind it, even those that `raise ... from None` hides."""
    chain = [error]
    while True:
        link = chain[-1].__cause__ or chain[-1].__context__
        if link is None or any(link is each for each in chain):
            return chain
        chain.append(link)


def describe(error: BaseException, extensions: Extensions) -> "tuple[object, ...]":
    """Return an exception's message, traceback, source files, extension module and absent module."""
    import traceback

    chain, text = chain_of(error), ""
    for link in reversed(chain):
        text += "".join(traceback.format_exception(type(link), link, link.__traceback__, chain=False))
    extension = extensions.behind(chain)
    telling = next((each for each, path in extensions.raised if path == extension and each in chain), error)
    message = "".join(traceback.format_exception_only(type(telling), telling))
    absent = telling.name if isinstance(telling, ModuleNotFoundError) else None
    return message[:LONGEST_TEXT], text[-LONGEST_TEXT:], frames_of(error)[-100:], extension, str(absent or "")


def mapped_files() -> "set[str]":
    try:
        with open("/proc/self/maps", "rb") as maps:
            return {os.fsdecode(line[line.index(b"/") : -1]) for line in maps if b".so" in line and b"/" in line}
    except OSError:
        return set()


def main() -> None:
    with open(sys.argv.pop(), "rb") as file:
        orders = marshal.load(file)
    events, process = Events(orders["events"]), os.getpid()
    own = [entry for entry in sys.path if entry and entry not in orders["path_first"]]
    sys.path[:] = orders["path_first"] + own + orders["path_last"]
    faulthandler.enable(all_threads=False)
    gc.disable()  # an import makes many objects and little garbage
    if orders["shared_code"] is not None:
        SharedCode(orders["shared_code"]).install()
    extensions = Extensions(events)
    extensions.install()
    events.tell("ready")

    failed: tuple[str, ...] = ()
    for name, path, lists_libraries in orders["steps"]:
        if (name + ".").startswith(failed):
            continue
        events.tell("start", name)
        try:
            if path not in extensions.loaded:  # a package may load its module under another name
                __import__(name)
        except BaseException as error:
            failed += (name + ".",)
            events.tell("raised", *describe(error, extensions))
        else:
            events.tell("imported", sorted(mapped_files()) if lists_libraries else [])
        if os.getpid() != process:
            break
    os._exit(0)  # threads and exit handlers are no part of an import


if __name__ == "__main__":
    main()
