"""A module being traced, and which of its statements are worth running.

Only two kinds run in their turn: those that import, and the hot ones. Any other statement runs when a name that it
binds is first read.
"""

from functools import cached_property

from abiscan.python.finder import Spec
from abiscan.python.source import Source
from abiscan.trace.relevance import Heat
from abiscan.trace.values import Scope, Value

_IMPORTING_WORDS = ("import_module", "__import__", "sys.path", "addsitedir")
_COMPOUND = (b"try", b"if", b"with", b"for")


class Namespace(Scope):
    def __init__(self, spec: Spec, source: Source) -> None:
        super().__init__(None)
        self.spec, self.source = spec, source
        self.package = spec.name if spec.locations or not spec.origin else spec.name.rpartition(".")[0]
        self.variables.update(__name__=spec.name, __package__=self.package, __file__=spec.origin)
        if spec.locations:
            self.variables["__path__"] = list(spec.locations)
        self.imported = False  # as opposed to only being read for a value
        self.position: int | None = None  # the statement that is running; None before and after
        self.ran: set[int] = set()
        self.bound_at: dict[str, int] = {}
        self.bound_by: dict[int, set[str]] = {}
        self.star_imports: list[Value] = []
        self._importing: set[int] = set()

    @cached_property
    def heat(self) -> Heat:
        return Heat(self.source)

    @property
    def loaders(self) -> set[str]:
        return self.heat.loaders if self.imported else set()

    def begin(self) -> None:
        self.imported = True
        source = self.source
        if source.opens_libraries or self.spec.locations or not self.package:
            numbers = {number for word in _IMPORTING_WORDS for number in source.mentions(word)}
            for number in numbers.union(source.with_inner_import()):
                self._importing.add(number)
                if source.data.startswith(b"def ", source.starts[number]):
                    self._importing.update(source.mentions(f"{source.defined_name(number)}("))

    def is_hot(self, number: int) -> bool:
        return number in self.heat.statements if self.imported else False

    def has_heat_from(self, number: int) -> bool:
        """Whether a statement from here on runs and is hot."""
        return any(each >= number and self.source.defined_name(each) is None for each in self.heat.statements)

    def runs_in_turn(self, number: int) -> bool:
        source = self.source
        if self.is_hot(number) or number in self._importing:
            return source.defined_name(number) is None
        if source.is_import(number):
            return True
        if source.data.startswith(_COMPOUND, source.starts[number]):
            text = source.text(number)
            return b"import " in text or (source.opens_libraries and b"raise " in text)
        return False

    def due(self, name: str) -> list[int]:
        """The statements still to run before a name has its value."""
        after, before = self.bound_at.get(name, -1), len(self.source) if self.position is None else self.position
        return [number for number in self.source.binders(name) if after < number < before and number not in self.ran]

    def changed_out_of_sight(self, name: str) -> bool:
        """Whether a function that is never followed could have rebound a name."""
        return not all(map(self.is_hot, self.source.declared_global.get(name, ())))

    def may_bind_unseen(self, name: str) -> bool:
        before = self.source.starts[self.position or 0]
        return (
            bool(self.star_imports) or name in self.source.declared_global or b"globals()" in self.source.data[:before]
        )
