"""Converts types and values between lldb's objects and the server's JSON."""

from __future__ import annotations

import lldb

from .client import Json, OffsightError

MAX_DEPTH = 32


def layout(type_: lldb.SBType) -> list[list[object]]:
    """A class's own named fields with their offsets, other than bit-fields."""
    fields = (type_.GetFieldAtIndex(index) for index in range(type_.GetNumberOfFields()))
    return [
        [field.GetName(), field.GetOffsetInBytes()] for field in fields if field.GetName() and not field.IsBitfield()
    ]


def share_type(type_: lldb.SBType, depth: int = 0) -> Json:
    type_ = type_.GetCanonicalType()
    if depth > MAX_DEPTH:
        raise OffsightError("the type is nested too deeply")
    if type_.IsArrayType():
        element = type_.GetArrayElementType()
        count = type_.GetByteSize() // max(element.GetByteSize(), 1)
        return {"kind": "array", "of": share_type(element, depth + 1), "count": count}
    if type_.IsPointerType():
        return {"kind": "pointer", "of": share_type(type_.GetPointeeType(), depth + 1)}
    bare = type_.GetUnqualifiedType()
    shared = {"kind": "named", "name": bare.GetName(), "size": bare.GetByteSize() or None, "fields": layout(bare)}
    return {"kind": "const", "of": shared} if type_.GetName().startswith("const ") else shared


def content(value: lldb.SBValue) -> bytes | None:
    data, error = value.GetData(), lldb.SBError()
    raw = data.ReadRawData(error, 0, data.GetByteSize()) if data.GetByteSize() else None
    return None if raw is None or error.Fail() else bytes(raw)


def share_value(value: lldb.SBValue) -> Json:
    value = (value.Dereference() if value.GetType().IsReferenceType() else value).GetNonSyntheticValue()
    raw = content(value)
    if raw is None:
        raise OffsightError(f"lldb cannot read `{value.GetName()}`")
    return {"type": share_type(value.GetType()), "bytes": raw.hex()}


def adopt_type(target: lldb.SBTarget, shared: Json) -> lldb.SBType | None:
    """lldb's type of this name and layout, without qualifiers, which lldb cannot add."""
    if shared["kind"] == "named":
        for type_ in (target.FindFirstType(shared["name"]), *target.FindTypes(shared["name"])):
            fits = shared["size"] is None or (type_.GetByteSize(), layout(type_)) == (shared["size"], shared["fields"])
            if type_.IsValid() and fits:
                return type_
        return None
    inner = adopt_type(target, shared["of"])
    if inner is None or shared["kind"] == "const":
        return inner
    return inner.GetArrayType(shared["count"]) if shared["kind"] == "array" else inner.GetPointerType()


def from_bytes(target: lldb.SBTarget, raw: bytes, type_: lldb.SBType) -> lldb.SBValue:
    data = lldb.SBData()
    data.SetDataWithOwnership(lldb.SBError(), raw, lldb.eByteOrderLittle, 8)
    return target.CreateValueFromData("result", data, type_)


def adopt_value(target: lldb.SBTarget, shared: Json | None) -> lldb.SBValue | None:
    """`None` if lldb lacks the type, or cannot read the value."""
    type_ = None if shared is None else adopt_type(target, shared["type"])
    if shared is None or type_ is None:
        return None
    if "bytes" in shared:
        return from_bytes(target, bytes.fromhex(shared["bytes"]), type_)
    value = target.CreateValueFromAddress("result", lldb.SBAddress(shared["address"], target), type_)
    return value if value.GetError().Success() else None
