"""Hands arrays to numpy, which is imported only here and only then."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from . import _native


class _Bytes:
    """numpy keeps this, and so the memory, for as long as any view of it."""

    def __init__(self, memory: _native.Memory) -> None:
        self.memory = memory
        self.__array_interface__ = {
            "version": 3,
            "shape": (memory.size,),
            "typestr": "|u1",
            "data": (memory.address, False),
        }


def _dtype(element: Any) -> Any:
    if isinstance(element, str):
        return element
    size, fields = element
    return {
        "names": [name for name, *_ in fields],
        "offsets": [offset for _, offset, *_ in fields],
        "formats": [(_dtype(own), tuple(shape)) if shape else _dtype(own) for *_, shape, own in fields],
        "itemsize": size,
    }


def must_copy(copy: bool | None) -> None:
    if copy is False:
        raise ValueError("an array of a stopped program is always a copy")


def to_numpy(array: _native.Array, dtype: DTypeLike | None = None) -> NDArray[Any]:
    import numpy

    made: NDArray[Any] = numpy.ndarray(
        array["shape"],
        numpy.dtype(_dtype(json.loads(array["dtype"]))),
        buffer=numpy.asarray(_Bytes(array["memory"])),
        order="F" if array["is_column_major"] else "C",
    )
    return made if dtype is None else made.astype(dtype, copy=False)
