"""Converts types and values between gdb's objects and the server's JSON."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import gdb

from .client import Json, OffsightError

CLASSES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
NUMBERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_ENUM)
MAX_DEPTH = 32
SCRATCH = "_offsight_bytes"


def plain(type_: gdb.Type) -> gdb.Type:
    """The type without typedefs, references and qualifiers."""
    type_ = type_.strip_typedefs()
    return (type_.target().strip_typedefs() if type_.code in REFERENCES else type_).unqualified()


def layout(type_: gdb.Type) -> list[list[object]]:
    """A class's own named fields with their offsets, other than bit-fields and the vtable pointer."""
    fields = type_.fields() if type_.code in CLASSES else []
    # A static member has no position.
    placed = [field for field in fields if field.name and not field.is_base_class and hasattr(field, "bitpos")]
    own = [field for field in placed if not field.bitsize and not str(field.name).startswith("_vptr")]
    return [[field.name, (field.bitpos or 0) // 8] for field in own]


def share_type(type_: gdb.Type, depth: int = 0) -> Json:
    type_ = type_.strip_typedefs()
    if depth > MAX_DEPTH:
        raise OffsightError("the type is nested too deeply")
    if type_.code == gdb.TYPE_CODE_ARRAY:
        low, high = type_.range()
        return {"kind": "array", "of": share_type(type_.target(), depth + 1), "count": max(high - low + 1, 0)}
    if type_.code == gdb.TYPE_CODE_PTR:
        shared: Json = {"kind": "pointer", "of": share_type(type_.target(), depth + 1)}
    else:
        has_size = type_.code in NUMBERS or (type_.code in CLASSES and type_.sizeof > 0)
        size = type_.sizeof if has_size else None
        shared = {
            "kind": "named",
            "name": type_.name or str(type_.unqualified()),
            "size": size,
            "fields": layout(type_),
        }
    # gdb's comparison of types ignores qualifiers.
    is_const = str(type_) == str(type_.const())
    return {"kind": "const", "of": shared} if is_const else shared


def content(value: gdb.Value) -> bytes:
    """The bytes that gdb holds, which for a value in the history are those of its time."""
    if hasattr(value, "bytes"):
        return bytes(value.bytes)
    # gdb 13 reads an array's elements from memory again, unless it is in a variable.
    gdb.set_convenience_variable(SCRATCH, value)
    try:
        return bytes(bytes_in(gdb.parse_and_eval(f"${SCRATCH}")))
    finally:
        gdb.set_convenience_variable(SCRATCH, None)


def bytes_in(value: gdb.Value) -> Iterator[int]:
    type_ = value.type.strip_typedefs()
    if type_.code == gdb.TYPE_CODE_ARRAY:
        for index in range(type_.sizeof // max(type_.target().sizeof, 1)):
            yield from bytes_in(value[index])
    elif type_.sizeof <= 8 and type_.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
        yield from (int(value) % (1 << 8 * type_.sizeof)).to_bytes(type_.sizeof, "little")
    else:
        # A cast between types of one size keeps the bytes.
        yield from bytes_in(value.cast(gdb.lookup_type("unsigned char").array(type_.sizeof - 1)))


def share_value(value: gdb.Value) -> Json:
    if value.type.strip_typedefs().code in REFERENCES:
        value = value.referenced_value()
    type_ = share_type(value.type)
    if value.type.strip_typedefs().code not in (*CLASSES, gdb.TYPE_CODE_ARRAY) or value.address is None:
        return {"type": type_, "bytes": content(value).hex()}
    # An object that is still as it was stays in its place, since a list or a tree points into itself.
    address = int(value.address)
    with contextlib.suppress(gdb.error):
        if value.is_lazy or bytes(gdb.selected_inferior().read_memory(address, value.type.sizeof)) == content(value):
            return {"type": type_, "address": address}
    return {"type": type_, "bytes": content(value).hex()}


def types_named(name: str, near: Iterable[gdb.Type]) -> Iterator[gdb.Type]:
    """gdb's own choice can be the host's layout where the kernel's is meant, so every module's is offered."""
    yield from (type_ for type_ in near if type_.name == name)
    with contextlib.suppress(gdb.error):
        yield gdb.lookup_type(name)
    for objfile in gdb.objfiles():
        for look_up in (objfile.lookup_global_symbol, objfile.lookup_static_symbol):
            symbol = look_up(name, gdb.SYMBOL_STRUCT_DOMAIN)
            if symbol is not None and symbol.type is not None and symbol.addr_class == gdb.SYMBOL_LOC_TYPEDEF:
                yield symbol.type


def adopt_type(shared: Json, near: Iterable[gdb.Type] = ()) -> gdb.Type | None:
    """gdb's type of this name and layout. Those `near` are tried first."""
    if shared["kind"] == "named":
        for candidate in types_named(shared["name"], near):
            type_ = plain(candidate)
            if shared["size"] is None or (type_.sizeof, layout(type_)) == (shared["size"], shared["fields"]):
                return type_
        return None
    inner = adopt_type(shared["of"], near)
    if inner is None:
        return None
    if shared["kind"] == "array":
        return inner.array(shared["count"] - 1)
    return inner.const() if shared["kind"] == "const" else inner.pointer()


def adopt_value(shared: Json | None, near: Iterable[gdb.Type] = ()) -> gdb.Value | None:
    """An lvalue, if the value has an address. `None` if gdb lacks its type."""
    type_ = shared and adopt_type(shared["type"], near)
    if shared is None or not isinstance(type_, gdb.Type):
        return None
    if "address" in shared:
        return gdb.Value(shared["address"].to_bytes(8, "little"), type_.pointer()).dereference()
    return gdb.Value(bytes.fromhex(shared["bytes"]), type_)
