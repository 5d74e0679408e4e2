"""Values of the program."""

from __future__ import annotations

import decimal
import math
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex, Union

from . import _arrays, _html, _native
from ._errors import NoKey, NoMember, Note, Refused, insist, own_remark, settled
from ._slices import PAGE, Index, Slice, checked_index
from ._types import Type

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._places import Frame

Operand = Union["Value", str, bytes, float, SupportsIndex]

ENCODINGS = {1: ("utf-8", "surrogateescape"), 2: ("utf-16-le", "surrogatepass"), 4: ("utf-32-le", "surrogatepass")}
# What `x.name` is refused as where `x` has no such data member. A method, or a keyword, is none.
NOT_A_MEMBER = ("no-member", "ill-formed", "syntax", "unsupported", "unknown-name")
# Python, numpy and notebooks look for these on any object.
PROBES = ("_ipython_", "_repr_", "__array", "__cuda_array")


def operand(given: Operand) -> _native.Value | bytes | float:
    """What the extension module takes for a `$` variable."""
    if isinstance(given, Value):
        return given._native
    if isinstance(given, str):
        return given.encode(*ENCODINGS[1])
    if isinstance(given, (bytes, bool, float)):
        return given
    if getattr(given, "dtype", None) == "bool":
        return bool(given)
    if hasattr(given, "__index__"):
        return operator.index(given)
    if isinstance(given, numbers.Real):
        return float(given)
    raise TypeError(f"C++ cannot be given a {type(given).__name__}; give a Value, a number or a string")


def _binary(symbol: str, is_reflected: bool = False) -> Callable[[Value, Operand], Value]:
    text = f"$other {symbol} $this" if is_reflected else f"$this {symbol} $other"

    def apply(self: Value, other: Operand) -> Value:
        if not isinstance(other, (Value, str, bytes, numbers.Real)):
            return NotImplemented  # type: ignore[no-any-return]
        return self._eval(text, other=other)

    return apply


def _comparison(symbol: str, compare: Callable[[Any, Any], bool]) -> Callable[[Value, object], bool]:
    def apply(self: Value, other: object) -> bool:
        # C++ would compare a `char *` by its address.
        if isinstance(other, (str, bytes)):
            return compare(self.string_() if isinstance(other, str) else self._native.text()[1], other)
        if isinstance(other, (list, tuple, dict, complex)):
            return compare(self.value_(), other)
        if not isinstance(other, (Value, numbers.Real)):
            return NotImplemented  # type: ignore[no-any-return]
        # Python's numbers have no width, and so no -1 equals the largest `unsigned`.
        if not isinstance(other, Value) and isinstance(own := self._native.number(), int):
            return bool(compare(own, other))
        return bool(self._eval(f"$this {symbol} $other", other=other))

    return apply


class Value:
    """The result of an expression, a local, or a part of either. An object is read only when it is looked at.

    `value.name` is a data member. This class's own names end or start with `_`, and `value["shape_"]` reaches a member
    that has one of those. Operators are C++'s.
    """

    __slots__ = ("_frame", "_native")

    def __init__(self, native: _native.Value, frame: Frame) -> None:
        self._native = native
        self._frame = frame

    def _part(self, native: _native.Value | Refused) -> Value:
        return Value(insist(native), self._frame)

    def _eval(self, text: str, **others: Any) -> Value:
        return self._frame.eval(text, this=self, **others)

    def _lacks(self, what: str) -> TypeError:
        return TypeError(f"a value of type `{self.type_}` {what}")

    @property
    def type_(self) -> Type:
        """Its static type."""
        return Type(self._native.ty())

    @property
    def frame_(self) -> Frame:
        """The frame that it was evaluated in."""
        return self._frame

    @property
    def address_(self) -> int | None:
        """Where it is in the program's memory, unless it is a temporary, in a register, or an operator's number."""
        return self._native.address()

    @property
    def expression_(self) -> str | None:
        """C++ that gives it in its frame, such as `mesh->cells[3].mass`."""
        text = self._native.expression()
        # What Python gave for a `$` name is gone.
        return None if text is None or "$" in text else text

    @property
    def shape_(self) -> tuple[int, ...]:
        """The shape that `numpy.asarray` would give it."""
        return tuple(self._native.shape([]))

    @property
    def via_(self) -> str:
        """The costliest source that it needed: `builtin`, `model`, `source`, `call` or `compiled`."""
        return self._native.provenance()[0]

    @property
    def basis_(self) -> str:
        """Whether its names were looked up in the `source`, or in the `binary` alone."""
        return self._native.provenance()[1]

    @property
    def notes_(self) -> list[Note]:
        """Code that the binary lacks, and other things to know."""
        return [Note._of(remark) for remark in self._native.provenance()[2]]

    def bytes_(self) -> bytes:
        """The object as the program stores it, up to 16 MiB."""
        return self._native.bytes()

    def string_(self) -> str:
        """The text of a string, or of an array of characters or a pointer to them, up to its zero."""
        size, text = self._native.text()
        return text.decode(*ENCODINGS[size])

    def cast_(self, to: str | Type) -> Value:
        """The value as `(to)value` gives it."""
        return self._eval(f"({to.name if isinstance(to, Type) else to})$this")

    def call_(self, method: str, *arguments: Operand) -> Value:
        """Calls a member function, through a pointer too. It runs on a private copy of the program's memory."""
        named = {f"a{position}": argument for position, argument in enumerate(arguments)}
        dot = "->" if self.type_.kind == "pointer" else "."
        return self._eval(f"$this{dot}{method}({', '.join('$' + name for name in named)})", **named)

    def member_(self, name: str) -> Value:
        """A data member, through a pointer or a smart pointer too. Those of the object's dynamic type count."""
        try:
            return self._part(self._native.member(name))
        except Refused as refusal:
            if refusal.code not in NOT_A_MEMBER:
                raise
            remark = refusal._remark
        try:
            found = self._object().members_().get(name)
        except (Refused, TypeError):
            found = None
        if found is None:
            raise NoMember(remark)
        return insist(found)

    def _object(self) -> Value:
        """What it points to, or else itself."""
        if self.type_.kind != "pointer":
            return self
        return next((insist(pointee) for _, pointee in self._children()), self)

    def _children(self) -> Iterator[tuple[str, Value | Refused]]:
        start, total = 0, 1
        while start < total:
            total, page = self._native.children(start, start + PAGE)
            for name, either in page:
                child = settled(either)
                yield name, child if isinstance(child, Refused) else self._part(child)
            start += PAGE

    def members_(self) -> dict[str, Value | Refused]:
        """A class's data members with those of its bases, each as a value or as the reason why it has none.

        One that another hides, or that two bases have, is called `Base::name`.
        """
        if self._native.contents()[0] != "members":
            raise self._lacks("is not shown by its members")
        return {name: member for name, _, member in self._members("")}

    def _members(self, owner: str) -> list[tuple[str, str, Value | Refused]]:
        """Each with its name and the class that declares it."""
        inherited: list[tuple[str, str, Value | Refused]] = []
        own: list[tuple[str, str, Value | Refused]] = []
        for name, child in self._children():
            if not name.startswith("<") or isinstance(child, Refused) or child._native.contents()[0] != "members":
                own.append((name, owner, child))
            elif name == "<anonymous>":
                own += child._members(owner)
            else:
                inherited += child._members(name[1:-1])
        names = [name for name, _, _ in inherited + own]
        taken = {name for name, _, _ in own}
        for position, (name, base, member) in enumerate(inherited):
            distinct = name if names.count(name) == 1 else f"{base}::{name}"
            while distinct in taken:
                distinct += "'"
            taken.add(distinct)
            inherited[position] = (distinct, base, member)
        return inherited + own

    def _entries(self) -> Iterator[tuple[Value | None, Value]]:
        cursor, count = None, 16
        while True:
            page, cursor = self._native.entries(cursor, 0, count)
            for key, item in page:
                yield None if key is None else self._part(key), self._part(item)
            if cursor is None:
                return
            count = min(4 * count, PAGE)

    def items_(self) -> Iterator[tuple[Value, Value]]:
        """A map's keys and values, in its own order."""
        if self._native.contents()[0] != "map":
            raise self._lacks("is not a map")
        return ((key, item) for key, item in self._entries() if key is not None)

    def value_(self) -> Any:
        """The whole value in Python's types, which outlive the stop.

        A number, an enum or a pointer gives a number, a string `str`, a container a list, and a class a dict. A map
        gives a dict too, or a list of pairs if its keys cannot be a dict's. What has no such form gives its text.
        """
        kind, name = self._native.contents()[0], self._native.ty().class_name()
        if kind == "number":
            return self._native.number()
        if kind == "text":
            return self.string_()
        if kind == "map":
            return _as_dict([(key.value_(), item.value_()) for key, item in self.items_()], name)
        if name in ("optional", "variant") and kind != "members":
            return next((insist(held).value_() for _, held in self._children()), None)
        if kind in ("grid", "list") or self._tuple_size() is not None:
            parts = [part.value_() for part in self]
            if name == "complex" and len(parts) == 2:
                return complex(*parts)
            return parts if kind in ("grid", "list") else tuple(parts)
        if kind == "members":
            return {name: insist(member).value_() for name, member in self.members_().items()}
        return str(self)

    def _tuple_size(self) -> int | None:
        ty = self._native.ty()
        name = ty.class_name()
        if name == "pair" and {"first", "second"} == {member[0] for member in ty.parts()[1]}:
            return 2
        return self._native.children(0, 0)[0] if name == "tuple" and self._native.contents()[0] == "other" else None

    def _of_tuple(self, position: int) -> Value:
        if self._native.ty().class_name() == "pair":
            return self.member_(("first", "second")[position])
        return self._eval(f"::std::get<{position}>($this)")

    def __getattr__(self, name: str) -> Value:
        is_special = name.startswith("__") and name.endswith("__")
        if is_special or name.startswith(PROBES) or name in Value.__slots__:
            raise AttributeError(name)
        return self.member_(name)

    def __dir__(self) -> list[str]:
        own = [name for name in dir(Value) if not name.startswith("_")]
        try:
            return own + [name for name in self._object().members_() if name.isidentifier()]
        except (Refused, TypeError):
            return own

    def _changes(self, key: Operand) -> bool:
        """Whether C++ would make another key of it: a text ends at its first zero, and an integer wraps."""
        if isinstance(key, (str, bytes)):
            return b"\0" in (key.encode(*ENCODINGS[1]) if isinstance(key, str) else key)
        number, first = operand(key), next(iter(self), None)
        if first is None or not isinstance(number, (int, float)) or not isinstance(first._native.number(), int):
            return False
        if not math.isfinite(number) or number != int(number):
            return True
        return int(self._eval(f"({first.type_.name})$key", key=int(number))) != number

    def _search(self, key: Operand) -> Value | None:
        if not isinstance(key, (str, bytes)):
            return None
        return next((item for own, item in self.items_() if own == key), None)

    def _look_up(self, key: Operand) -> Value:
        if self._changes(key):
            found = self._search(key)
            if found is None:
                raise NoKey(own_remark("undefined", f"the map has no key {key!r}"))
            return found
        try:
            return self._eval("$this.at($key)", key=key)
        except Refused as refusal:
            # `at` throws, and its model refuses.
            if refusal.code not in ("undefined", "exception") or key in self:
                raise
            raise NoKey(refusal._remark) from None

    def __getitem__(self, key: Operand | slice | tuple[Index, ...]) -> Any:
        """A member by its name, a map's value by its key, or elements as in numpy. `pointer[:n]` is an array."""
        kind, extents = self._native.contents()
        if kind == "map" and not isinstance(key, (slice, tuple)):
            return self._look_up(key)
        if isinstance(key, str):
            return self.member_(key)
        if isinstance(key, (bytes, float)):
            raise TypeError(f"an index must be an integer, and not {type(key).__name__}")
        if kind in ("grid", "text"):
            return Slice(self, extents, [range(extent) for extent in extents])[key]
        if isinstance(key, tuple):
            return self._eval(f"$this({', '.join(str(operator.index(it)) for it in key)})")  # type: ignore[arg-type]
        if isinstance(key, slice):
            return list(self)[key] if kind == "list" else self._after_pointer(key)
        if kind == "list":
            return self._part(self._native.entries(None, checked_index(key, extents[0]), 1)[0][0][1])
        size = self._tuple_size()
        return self._eval("$this[$index]", index=key) if size is None else self._of_tuple(checked_index(key, size))

    def _after_pointer(self, key: slice) -> Any:
        if self.type_.kind != "pointer":
            raise self._lacks("cannot be sliced")
        if key.stop is None or (key.step is not None and key.step < 1):
            raise ValueError("a pointer's slice needs an end, and goes upwards, as in `p[:n]`")
        start = 0 if key.start is None else operator.index(key.start)
        count = max(operator.index(key.stop) - start, 0)
        array = self._eval(f"$this[$start]@{max(count, 1)}", start=start)
        return array if count and key.step is None else array[: count : key.step]

    def __len__(self) -> int:
        extents = self._native.contents()[1]
        count = extents[0] if extents else self._tuple_size()
        if count is None:
            raise self._lacks("has no length")
        return count

    def __iter__(self) -> Iterator[Any]:
        """The elements of a container, the rows of a grid, or the keys of a map."""
        kind, extents = self._native.contents()
        if kind in ("grid", "text"):
            return iter(Slice(self, extents, [range(extent) for extent in extents]))
        if kind in ("list", "map"):
            return (item if key is None else key for key, item in self._entries())
        size = self._tuple_size()
        if size is None:
            raise self._lacks("has no elements; for those after a pointer, write `p[:n]`")
        return map(self._of_tuple, range(size))

    def __reversed__(self) -> Iterator[Any]:
        is_indexed = self._native.contents()[0] in ("grid", "text")
        return iter(self[::-1]) if is_indexed else reversed(list(self))

    def __contains__(self, wanted: Operand) -> bool:
        kind = self._native.contents()[0]
        if kind == "map" and self._changes(wanted):
            return self._search(wanted) is not None
        if kind == "map":
            return bool(self._eval("$this.count($key)", key=wanted))
        if kind == "text" and isinstance(wanted, str):
            return wanted in self.string_()
        return any(element == wanted for element in self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        _arrays.must_copy(copy)
        return _arrays.to_numpy(self._native.array([]), dtype)

    def _number(self) -> float:
        number = self._native.number()
        if number is None:
            raise self._lacks("is not a number")
        return number

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        number = self._number()
        # A `long double` has digits that a `float` lacks.
        if isinstance(number, float) and (self.type_.size or 0) > 8 and abs(number) < 2.0**127:
            number = self._eval("(__int128)$this")._number()
        return int(number)

    def __index__(self) -> int:
        number = self._number()
        if isinstance(number, float):
            raise self._lacks("is not an integer")
        return int(number)

    def __complex__(self) -> complex:
        return complex(self.value_() if self._native.ty().class_name() == "complex" else self._number())

    def __bool__(self) -> bool:
        kind, extents = self._native.contents()
        if extents:
            return extents[0] > 0
        return bool((self if kind == "number" else self._eval("static_cast<bool>($this)"))._number())

    def __bytes__(self) -> bytes:
        return self._native.text()[1] if self._native.contents()[0] == "text" else self.bytes_()

    def __format__(self, spec: str) -> str:
        number = self._native.number() if spec else None
        if isinstance(number, float) and (self.type_.size or 0) > 8:
            return format(self._decimal(number), spec)
        return format(str(self) if number is None else number, spec)

    def _decimal(self, nearest: float) -> decimal.Decimal:
        """A `long double`, which is the sum of three `float`s unless it is out of their range."""
        if not 1e-250 < abs(nearest) < math.inf:
            return decimal.Decimal(str(self))
        second = float(self - nearest)
        parts = [decimal.Decimal(part) for part in (nearest, second, float(self - nearest - second))]
        with decimal.localcontext(decimal.Context(prec=2000)):
            return sum(parts, decimal.Decimal())

    def __str__(self) -> str:
        return self._native.shown()

    def __repr__(self) -> str:
        try:
            return f"({_html.cut(str(self.type_))}) {_html.cut(str(self), 1000)}"
        except Refused as refusal:
            return f"<offsight.Value: {refusal.code}>"

    def _repr_html_(self) -> str | None:
        from ._display import value_html

        return value_html(self)

    def __reduce__(self) -> Any:
        raise TypeError("a value cannot leave its stop; take `value_()` or `numpy.asarray` of it")

    def __neg__(self) -> Value:
        return self._eval("-$this")

    def __pos__(self) -> Value:
        return self._eval("+$this")

    def __abs__(self) -> Value:
        number = self._native.number()
        is_negative = math.copysign(1, number) < 0 if isinstance(number, float) else self < 0
        return -self if is_negative else self

    def __round__(self, digits: int | None = None) -> float:
        return round(self._number(), digits)

    def __invert__(self) -> Value:
        return self._eval("~$this")

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)
    __eq__ = _comparison("==", operator.eq)
    __ne__ = _comparison("!=", operator.ne)
    __hash__ = None  # type: ignore[assignment]


def _as_dict(pairs: list[tuple[Any, Any]], class_name: str | None) -> Any:
    try:
        mapping = dict(pairs)
    except TypeError:
        return pairs
    return mapping if len(mapping) == len(pairs) and "multi" not in (class_name or "").lower() else pairs
