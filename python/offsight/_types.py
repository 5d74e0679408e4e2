"""C++ types."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from . import _html, _native
from ._errors import Refused

if TYPE_CHECKING:
    from ._native import _Member


class Member(NamedTuple):
    """A data member or a base of a class."""

    name: str | None
    """A base has none, and nor has an anonymous struct or union."""
    type: Type
    offset: int | None
    """In bytes. A virtual base has none."""
    bit_offset: int | None
    bit_width: int | None
    """Only a bit-field has one."""


def _member(member: _Member) -> Member:
    name, native, bits, width = member
    return Member(name, Type(native), None if bits is None else bits // 8, bits, width)


class Type:
    """A C++ type. Two types of one stop are equal if the compiler takes them for the same."""

    __slots__ = ("_native",)

    def __init__(self, native: _native.Type) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """As C++ spells it."""
        return self._native.name()

    @property
    def kind(self) -> str:
        """`void`, `bool`, `integer`, `floating`, `enum`, `pointer`, `reference`, `array`, `class`, `union`,
        `function`, `member-pointer` or `other`."""
        return self._native.kind()

    @property
    def size(self) -> int | None:
        """In bytes, if the debug info has it."""
        return self._native.size()

    @property
    def target(self) -> Type | None:
        """The type of an array's elements, or what a pointer or a reference leads to."""
        target = self._native.target()
        return None if target is None else Type(target)

    @property
    def length(self) -> int | None:
        """The bound of an array."""
        return self._native.length()

    @property
    def bases(self) -> list[Member]:
        """A class's direct bases."""
        return [_member(base) for base in self._native.parts()[0]]

    @property
    def members(self) -> list[Member]:
        """A class's own data members, but for the static ones."""
        return [_member(member) for member in self._native.parts()[1]]

    @property
    def enumerators(self) -> dict[str, int]:
        """An enum's names and values."""
        return dict(self._native.enumerators())

    def __eq__(self, other: object) -> bool:
        return self._native.is_same(other._native) if isinstance(other, Type) else NotImplemented

    def __hash__(self) -> int:
        # A typedef changes the name, and not the type.
        return hash(self.kind)

    def __str__(self) -> str:
        return _native.escape(self.name)

    def __repr__(self) -> str:
        try:
            return f"<offsight.Type {self}>"
        except Refused as refusal:
            return f"<offsight.Type: {refusal.code}>"

    def _repr_html_(self) -> str | None:
        try:
            parts = self.bases + self.members
            rows = [(_html.text(it.offset), _html.code(it.type.name), _html.code(it.name or "")) for it in parts]
            return _html.code(self.name) + (_html.table(("offset", "type", "name"), rows) if rows else "")
        except Refused:
            return None
