"""Lets gdb's own `print` call what offsight can evaluate, and show SYCL's index types as people write them."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import gdb
import gdb.xmethod

from .client import Json, OffsightError
from .gdb_program import GdbProgram, connection_type
from .gdb_values import CLASSES, adopt_type, adopt_value, plain, share_type, share_value
from .program import RefusedError

BINARY = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "==", "!=", "<", ">", "<=", ">=", "&&", "||")
UNARY = ("+", "-", "*", "!", "~")
INTEGERS = ("long", "int", "unsigned long", "unsigned int")
OTHER_NUMBERS = ("double", "float", "long long", "unsigned long long", "short", "unsigned short", "char", "bool")
MAX_ARGUMENTS = 8
MAX_CLASSES = 256


def call_text(name: str, count: int) -> str | None:
    """The call with this many arguments, over `$_0`, which points to the object, and `$_1` and so on."""
    arguments = ", ".join(f"$_{index + 1}" for index in range(count))
    symbol = name.removeprefix("operator")
    if re.fullmatch(r"[A-Za-z_]\w*", name) or (symbol, count) == ("->", 0):
        return f"$_0->{name}({arguments})"
    if symbol == "()" or (symbol, count) == ("[]", 1):
        return f"(*$_0){symbol[0]}{arguments}{symbol[1]}"
    if symbol in BINARY and count == 1:
        return f"*$_0 {symbol} $_1"
    return f"{symbol}(*$_0)" if symbol in UNARY and count == 0 else None


def types_in_scope() -> Iterator[gdb.Type]:
    """The types of the selected frame's variables, and of their members."""
    with contextlib.suppress(RuntimeError):
        block: gdb.Block | None = gdb.selected_frame().block()
        while block is not None and not block.is_static:
            for symbol in block:
                if symbol.type is not None and (symbol.is_variable or symbol.is_argument):
                    type_ = plain(plain(symbol.type).target() if symbol.name == "this" else symbol.type)
                    yield type_
                    fields = type_.fields() if type_.code in CLASSES else []
                    yield from (plain(field.type) for field in fields if field.type is not None)
            block = block.superblock


def template_arguments(class_: gdb.Type) -> Iterator[gdb.Type]:
    with contextlib.suppress(RuntimeError):
        for index in range(2):
            argument = class_.template_argument(index)
            if isinstance(argument, gdb.Type):
                yield plain(argument)


class Worker(gdb.xmethod.XMethodWorker):
    def __init__(self, matcher: Matcher, text: str, parameters: tuple[gdb.Type, ...]) -> None:
        self._matcher, self._text, self._parameters = matcher, text, parameters

    def get_arg_types(self) -> tuple[gdb.Type, ...]:
        return self._parameters

    def get_result_type(self, *operands: gdb.Value) -> gdb.Type:
        return self._matcher.result_type(self._text, operands)

    def __call__(self, *operands: gdb.Value) -> gdb.Value:
        return self._matcher.apply(self._text, operands)


class Matcher(gdb.xmethod.XMethodMatcher):
    """Takes a call if a model has the function, or if there is no process for gdb to call it in."""

    def __init__(self, program: GdbProgram) -> None:
        super().__init__("offsight")
        self._program = program
        self._answers: dict[tuple[str, int, str], Json] = {}
        self._generation = -1
        # One call's result may be the next one's argument.
        self._results: deque[gdb.Type] = deque(maxlen=8)

    def match(self, class_type: gdb.Type, method_name: str) -> list[Worker]:
        texts = [(count, call_text(method_name, count)) for count in range(MAX_ARGUMENTS, -1, -1)]
        class_ = plain(class_type)
        if self._program.is_busy or not any(text for _, text in texts) or not self._takes(class_, method_name):
            return []
        # gdb keeps its first candidate among those that it cannot compare, so longer lists come first.
        return [Worker(self, text, list_) for count, text in texts if text for list_ in self._lists(class_, count)]

    def _takes(self, class_: gdb.Type, name: str) -> bool:
        key = (str(class_.name), class_.sizeof, name)
        if self._generation != self._program.generation or key not in self._answers:
            answer = {"isKnown": False, "isModelled": False}
            try:
                answer = self._program.ask("method", **{"class": share_type(class_)}, name=name, in_frame=True)
            except (OffsightError, gdb.error) as error:
                self._program.warn_once(f"{error}\nWithout it, `print` calls only what gdb can.")
                return False
            if self._generation != self._program.generation:
                self._answers, self._generation = {}, self._program.generation
                self._results.clear()
            self._answers[key] = answer
        answer = self._answers[key]
        if answer["isModelled"]:
            return True
        # gdb reads `object->member` as `object.member` unless there is an `operator->`.
        is_wanted = answer["isKnown"] and connection_type() == "core" and name != "operator->"
        return is_wanted and not self._has_other(class_, name)

    def _has_other(self, class_: gdb.Type, name: str) -> bool:
        loci: tuple[Any, ...] = (*gdb.objfiles(), gdb.current_progspace(), gdb)
        matchers = (each for locus in loci for each in locus.xmethods)
        return any(other is not self and other.enabled and other.match(class_, name) for other in matchers)

    def _lists(self, class_: gdb.Type, count: int) -> Iterator[tuple[gdb.Type, ...]]:
        """gdb wants the parameters' types before it shows the arguments, which it then passes unconverted.

        It also prefers a function of the program that fits better, so the likely types are all offered exactly.
        """
        names = INTEGERS + OTHER_NUMBERS[: (len(OTHER_NUMBERS), 2, 0)[min(max(count, 1), 3) - 1]]
        numbers = [gdb.lookup_type(name) for name in names]
        yield from itertools.product(numbers, repeat=count) if count <= 3 else ((each,) * count for each in numbers)
        if count == 1:
            yield from ((gdb.lookup_type(name).const().pointer(),) for name in ("char", "void"))
            near = itertools.chain([class_], self._results, template_arguments(class_), types_in_scope())
            named = {each.name: each for each in near if each.code in (*CLASSES, gdb.TYPE_CODE_ENUM) and each.name}
            yield from ((each,) for each in itertools.islice(named.values(), MAX_CLASSES))

    def _ask(self, method: str, text: str, operands: tuple[gdb.Value, ...]) -> Json:
        try:
            variables = {f"_{index}": share_value(operand) for index, operand in enumerate(operands)}
            return self._program.ask(method, expression=text, variables=variables)
        except RefusedError as refusal:
            raise gdb.GdbError(f"offsight: {refusal.summary}") from None
        except OffsightError as error:
            raise gdb.GdbError(f"offsight: {error}") from None

    def apply(self, text: str, operands: tuple[gdb.Value, ...]) -> gdb.Value:
        near = [plain(operands[0].type.target()), *(plain(operand.type) for operand in operands[1:])]
        result = adopt_value(self._ask("apply", text, operands)["value"], near)
        if result is None:
            raise gdb.GdbError("offsight: gdb has no type for the result of this call; use `oprint`")
        self._results.append(plain(result.type))
        return result

    def result_type(self, text: str, operands: tuple[gdb.Value, ...]) -> gdb.Type:
        """For `whatis` and `sizeof`, where gdb passes operands of the right types and no values."""
        shared = self._ask("type", text, operands)["type"]
        type_ = None if shared is None else adopt_type(shared)
        if type_ is None:
            raise gdb.GdbError("offsight: gdb has no type for the result of this call; use `oprint whatis`")
        return type_


class TuplePrinter:
    def __init__(self, elements: list[gdb.Value]) -> None:
        self._elements = elements

    def to_string(self) -> Any:
        return None

    def display_hint(self) -> str:
        return "array"

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return ((f"[{index}]", element) for index, element in enumerate(self._elements))


class TextPrinter:
    """gdb's debug adapter shows only `to_string` beside a name, and its console would show children twice."""

    def __init__(self, elements: list[gdb.Value]) -> None:
        self._elements = elements

    def to_string(self) -> str:
        return "{" + ", ".join(map(str, self._elements)) + "}"


class Printers:
    """Shows `sycl::id`, `range`, `vec` and `marray` by their elements, if no other printer does."""

    def __init__(self, program: GdbProgram) -> None:
        self.name, self.enabled = "offsight", True
        self._program = program

    def __call__(self, value: gdb.Value) -> TuplePrinter | TextPrinter | None:
        type_ = value.type.strip_typedefs()
        if type_.code not in CLASSES or not re.match(r"sycl::(_V\d+::)?(id|range|vec|marray)<", type_.name or ""):
            return None
        try:
            shared = self._program.ask("tuple", expression="$_0", variables={"_0": share_value(value)})["elements"]
        except (OffsightError, gdb.error):
            return None
        elements = [each for each in map(adopt_value, shared or []) if each is not None]
        if not shared or len(elements) != len(shared):
            return None
        return TextPrinter(elements) if "gdb.dap" in sys.modules else TuplePrinter(elements)


def install_xmethods(program: GdbProgram) -> None:
    matcher = Matcher(program)

    def register(_: object = None) -> None:
        # Among equals gdb takes the first, and it asks the executable before the libraries, whose own check less.
        for objfile in gdb.objfiles()[:1]:
            gdb.xmethod.register_xmethod_matcher(objfile, matcher, replace=True)

    register()
    gdb.events.new_objfile.connect(register)
    gdb.pretty_printers.append(Printers(program))
