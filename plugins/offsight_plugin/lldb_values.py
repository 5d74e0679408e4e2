"""Converts types and values between lldb's objects and the server's JSON."""

from __future__ import annotations

import re

import lldb

from .client import Json, OffsightError

MAX_DEPTH = 32
MAX_COPY = 1 << 20
PLACEHOLDER = "enum class Elsewhere { known_only_to_oprint }; Elsewhere::known_only_to_oprint"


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


def literal(type_: lldb.SBType, raw: bytes) -> str | None:
    """An expression for the scalar with these bytes."""
    name, bits = type_.GetName(), int.from_bytes(raw, "little")
    if not re.fullmatch(r"[\w:<>, *]+", name) or len(raw) > 8:
        return None
    if name in ("float", "double"):
        return f"__builtin_bit_cast({name}, {bits}{'u' if name == 'float' else 'ul'})"
    is_whole = type_.GetTypeFlags() & (lldb.eTypeIsInteger | lldb.eTypeIsPointer | lldb.eTypeIsEnumeration)
    return f"({name}){bits}ul" if is_whole else None


def persist(target: lldb.SBTarget, shared: Json | None) -> lldb.SBValue:
    """A new persistent variable with this value, or else one that only holds its place.

    `Persist` is right only for a value in the program's memory, so a scalar is written out as an expression.
    """
    options = lldb.SBExpressionOptions()
    options.SetAllowJIT(False)
    options.SetLanguage(lldb.eLanguageTypeC_plus_plus)
    type_ = None if shared is None else adopt_type(target, shared["type"])
    if shared is not None and type_ is not None and type_.GetByteSize() <= MAX_COPY:
        located, raw = None, bytes.fromhex(shared.get("bytes", ""))
        if "address" in shared:
            located = target.CreateValueFromAddress("result", lldb.SBAddress(shared["address"], target), type_)
            raw = content(located) or b""
        text = literal(type_, raw) if raw else None
        copy = text and target.EvaluateExpression(text, options)
        if copy and content(copy) == raw and share_type(copy.GetType()) == share_type(type_):
            return copy
        if located is not None and raw:
            return located.Persist()
    return target.EvaluateExpression(PLACEHOLDER, options)
