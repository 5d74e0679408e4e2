"""Parts of an array-like value."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex, Union

from . import _arrays, _html
from ._errors import OutOfRange, Refused, own_remark, settled

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._value import Value

Index = Union[SupportsIndex, slice]

PAGE = 1024


def checked_index(index: SupportsIndex, count: int) -> int:
    wanted = operator.index(index)
    if not -count <= wanted < count:
        raise OutOfRange(own_remark("out-of-range", f"index {wanted} is out of range: the bound is {count}"))
    return wanted % count


class Slice:
    """Some elements of an array-like value, such as `grid[2]` or `grid[::10, 5]`. Only those are read."""

    __slots__ = ("_axes", "_extents", "_whole")

    def __init__(self, whole: Value, extents: list[int], axes: list[range | int]) -> None:
        self._whole = whole
        self._extents = extents
        # First those of the container itself, and then perhaps some of its elements'.
        self._axes = axes

    def _slices(self) -> list[tuple[int, int, int]]:
        ranges = [range(axis, axis + 1) if isinstance(axis, int) else axis for axis in self._axes]
        return [(axis.start if axis else 0, axis.step if len(axis) > 1 else 1, len(axis)) for axis in ranges]

    def _open_axes(self) -> list[int]:
        return [position for position, axis in enumerate(self._axes) if isinstance(axis, range)]

    def _without_fixed(self, shape: list[int]) -> list[int]:
        fixed = {position for position, axis in enumerate(self._axes) if isinstance(axis, int)}
        return [extent for position, extent in enumerate(shape) if position not in fixed]

    def _flat(self, indices: list[int]) -> int:
        position = 0
        for index, extent in zip(indices, self._extents):
            position = position * extent + index
        return position

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Any:
        keys, axes, open_axes = list(key) if isinstance(key, tuple) else [key], list(self._axes), self._open_axes()
        for position, own in zip(open_axes, keys):
            axis = axes[position]
            assert isinstance(axis, range)
            axes[position] = axis[own] if isinstance(own, slice) else axis[checked_index(own, len(axis))]
        rest, indices = keys[len(open_axes) :], [axis for axis in axes if isinstance(axis, int)]
        if len(indices) == len(axes):
            start = self._flat(indices)
            element = self._whole._part(settled(self._whole._native.elements(start, start + 1)[0]))
            rest = [*indices[len(self._extents) :], *rest]
            return element[rest[0] if len(rest) == 1 else tuple(rest)] if rest else element
        part = Slice(self._whole, self._extents, axes)
        if not rest:
            return part
        inner = self._whole._native.shape(part._slices())[len(axes) :]
        if len(rest) > len(inner):
            raise OutOfRange(own_remark("out-of-range", "there are more indices than the array has axes"))
        if any(isinstance(axis, range) and not axis for axis in axes):
            # No row is left, so none says how long the rows are.
            inner = [n if n or isinstance(own, slice) else abs(operator.index(own)) + 1 for n, own in zip(inner, rest)]
        deeper = Slice(self._whole, self._extents, [*axes, *map(range, inner[: len(rest)])])
        return deeper[(*[slice(None)] * len(part._open_axes()), *rest)]

    def __len__(self) -> int:
        # Like its value, it does not outlive the stop.
        self._whole._native.contents()
        return next(len(axis) for axis in self._axes if isinstance(axis, range))

    def __iter__(self) -> Iterator[Any]:
        *outer, last = self._axes
        indices = [axis for axis in outer if isinstance(axis, int)]
        is_row = len(indices) + 1 == len(self._axes) == len(self._extents)
        if not (is_row and isinstance(last, range) and last.step == 1):
            yield from (self[position] for position in range(len(self)))
            return
        first = self._flat([*indices, last.start])
        for start in range(first, first + len(last), PAGE):
            page = self._whole._native.elements(start, min(start + PAGE, first + len(last)))
            yield from (self._whole._part(settled(either)) for either in page)

    @property
    def shape_(self) -> tuple[int, ...]:
        """The shape that `numpy.asarray` would give it."""
        return tuple(self._without_fixed(self._whole._native.shape(self._slices())))

    def value_(self) -> list[Any]:
        """Its elements, as `Value.value_` gives them."""
        return [part.value_() for part in self]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        _arrays.must_copy(copy)
        array = self._whole._native.array(self._slices())
        array["shape"] = self._without_fixed(array["shape"])
        return _arrays.to_numpy(array, dtype)

    def __eq__(self, other: object) -> bool:
        from ._value import Value

        if not isinstance(other, (Slice, Value, list)):
            return NotImplemented
        return bool(self.value_() == (other if isinstance(other, list) else other.value_()))

    __hash__ = None  # type: ignore[assignment]

    def _text(self, most: int) -> str:
        shown = []
        for position in range(min(len(self), most)):
            try:
                part = self[position]
                shown.append(part._text(max(most // 2, 2)) if isinstance(part, Slice) else _html.cut(str(part)))
            except Refused as refusal:
                shown.append(f"<{refusal.code}>")
        return "{" + ", ".join(shown + [f"... {len(self) - most} more"] * (len(self) > most)) + "}"

    def __str__(self) -> str:
        return self._text(_html.MAX_ROWS)

    def __repr__(self) -> str:
        try:
            return f"<offsight.Slice {_html.cut(str(self), 1000)}>"
        except Refused as refusal:
            return f"<offsight.Slice: {refusal.code}>"

    def _repr_html_(self) -> str | None:
        from ._display import value_html

        return value_html(self)
