"""Members, elements, numbers, text, types, refusals and notebooks."""

from __future__ import annotations

import operator
import pickle
import re
from pathlib import Path
from typing import Any

import offsight
import pytest
from offsight import Stop
from support import FIXTURES, recorded, refused

PLAIN: dict[str, Any] = {
    "n": 3,
    "n > 2": True,
    "huge": [2**100],
    "large": [2**64 - 1, 1],
    "signs": [-1, 1],
    "grid": [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],
    "ragged": [[1.0, 2.0], [3.0, 4.0], [5.0]],
    "roots": [1 + 2j, 3 - 4j],
    "row": [7, 8, 9],
    "chain": [4, 5, 6],
    "named": {"<b>": {"id": 2, "heat": 1.5}, "left": {"id": 1, "heat": 0.5}},
    "many": {key: -key for key in range(3000)},
    "repeats": [(1, 97), (1, 98)],
    "text": "café\0\udcff",
    "wideText": "é😀",
    "some": 0,
    "nothing": None,
    "choice": 2.5,
    "couple": (7, "seven"),
    "pair": (1, 0.5),
    "counter": 41,
    "*shape": {"id": 7, "radius": 1.5},
    "awkward": {"type": 1, "value_": 2, "lambda": 3, "alias": 1},
}


@pytest.mark.parametrize("expression", PLAIN)
def test_a_value_in_pythons_types(stop: Stop, expression: str) -> None:
    assert repr(stop.eval(expression).value_()) == repr(PLAIN[expression])


def test_members(stop: Stop) -> None:
    body = stop["bodies"][1]
    assert (body.id, body["at"][0], body.cells[1].heat, body.next.id, body.name) == (1, 2, 0.25, 2, "body")
    assert (stop["owner"].heat, stop["shape"].radius, stop["ring"].next.next.value) == (4.5, 1.5, 1)
    assert (stop["packets"][0].delta, stop["both"][0].real, stop["both"][0]["Left::id"]) == (-3, 1, 2)
    awkward = stop["awkward"]
    assert (awkward.type, awkward["value_"], awkward["lambda"], awkward.alias, awkward.count) == (1, 2, 3, 1, 9)
    assert {"id", "heat", "type_"} <= set(dir(body.next))
    assert not any(hasattr(stop[name], "plus") for name in ("meter", "n", "grid", "null"))
    with refused("no-member", "heat"):
        _ = body.next.haet
    with refused("no-member"):
        body["id + 1"]
    with refused("ambiguous"):
        _ = stop["both"][0].id
    with refused("null-dereference"):
        _ = stop["null"].id


def test_elements_and_iteration(stop: Stop) -> None:
    assert [len(stop[name]) for name in ("cube", "queue", "named", "chain", "text", "couple")] == [2, 6000, 2, 3, 7, 2]
    assert [int(element) for element in stop["queue"]] == list(range(-3000, 3000))
    assert (stop["cube"][1, -1][2], stop["chain"][-1], stop["cursor"][-1], stop["meter"][4]) == (22, 6, 3, 40)
    assert (stop["named"]["left"].id, stop["many"][7], stop["ramp"][stop["n"]]) == (1, -7, 1.5)
    assert [key.string_() for key in stop["named"]] == ["<b>", "left"]
    assert ("left" in stop["named"], "x" in stop["named"], 5 in stop["chain"]) == (True, False, True)
    assert [bool(bit) for bit in stop["bits"][:4]] == [bool(stop[f"bits[{at}]"]) for at in range(4)]
    with pytest.raises(IndexError):
        stop["grid"][2]
    with pytest.raises(KeyError):
        stop["named"]["right"]
    for endless in (len, iter):
        with pytest.raises(TypeError):
            endless(stop["cursor"])


def test_numbers_and_truth(stop: Stop) -> None:
    assert (int(stop["ramp[3]"]), float(stop["n"]), complex(stop["roots[0]"])) == (1, 3.0, 1 + 2j)
    assert int(stop["wide"]) == 2**63 + 1 and list("abcd")[stop["n"]] == "d"
    assert f"{stop['ramp[3]']:.2f} {stop['n']:#x} {stop['sides[1]']}" == "1.50 0x3 Right"
    truths = {"n": True, "null": False, "owner": True, "some": True, "nothing": False, "empty": False, "text": True}
    assert {name: bool(stop[name]) for name in truths} == truths
    impossible: list[Any] = [(operator.index, "ramp[3]"), (int, "cells[0]"), (float, "grid")]
    for convert, name in impossible:
        with pytest.raises(TypeError):
            convert(stop[name])
    with refused("undefined"):
        bool(stop["unset.truths"][1])


def test_operators_are_those_of_cpp(stop: Stop) -> None:
    n = stop["n"]
    assert [(n / 2).value_(), (1.5 * n).value_(), (-n % 2).value_(), (stop["cursor"] + n)[0].value_()] == [
        1,
        4.5,
        -1,
        7,
    ]
    assert n == 3 and n != 4 and 2 < n <= stop["most"] and n != None  # noqa: E711
    assert stop["null"] == 0 and stop["sides[0]"] == 1 and stop["large[0]"] != -1 and stop["wide"] > 2**63
    assert stop["chain"] == [4, 5, 6] and stop["grid"][:, 0] == [1, 4] and stop["roots[0]"] == 1 + 2j
    assert stop["label"] == "abc" and stop["greeting"] == b"hi\x1b[31m" and stop["words"][0] != "two"
    assert n.cast_("float").type_.name == "float" and stop["shape"].cast_("Circle *").radius == 1.5
    with pytest.warns(offsight.Caveat, match="overflows"):
        assert stop["most"] + 1 == -(2**31)


def test_python_gives_an_expression_its_variables(stop: Stop) -> None:
    assert stop.eval("$v[$i] + $x", v=stop["ramp"], i=4, x=0.25) == 2.25
    assert stop.eval("named.at($key).id", key="<b>") == 2
    given = [True, -5, 2**40, 2**63, -(2**100), 0.5]
    types = ["bool", "int", "long", "unsigned long", "__int128", "double"]
    assert [(it.value_(), it.type_.name) for it in (stop.eval("$x", x=x) for x in given)] == list(zip(given, types))
    with recorded("stops/tour/main.core") as other, refused("stale", "another stop"):
        stop.eval("$x", x=other["table"])


def test_calls_and_compiled_code(stop: Stop) -> None:
    called, compiled = stop.eval("triangle(100)"), stop.eval("sum_to(TWICE(n))")
    assert (called, called.via_, compiled, compiled.via_, compiled.basis_) == (5050, "call", 21, "compiled", "source")
    assert stop["meter"].call_("plus", 5) == 15 and stop["grid"][0].call_("size") == 3


def test_addresses_bytes_and_expressions(stop: Stop) -> None:
    heat = stop["bodies"][1].next.heat
    assert heat.expression_ == "bodies[1].next->heat" and heat.address_ == int(stop["&cells[1].heat"])
    assert stop["cells"].address_ == int(stop["&cells"]) and stop["n + 1"].address_ is None
    assert bytes(stop["n"]) == stop.read(stop["&n"], 4) == b"\3\0\0\0" and bytes(stop["words[0]"]) == b"one"


def test_types(stop: Stop) -> None:
    packet = stop.type("Packet")
    assert (packet.name, packet.kind, packet.size) == ("Packet", "class", 32)
    laid_out = [(it.name, it.bit_offset, it.bit_width) for it in packet.members[:4]]
    assert laid_out == [("kind", 0, 3), ("delta", 3, 5), ("last", 10, 1), ("length", 16, None)]
    assert [(base.type.name, base.offset) for base in stop.type("Both").bases] == [("Named", 0), ("Left", 4)]
    assert stop["packets"].type_.target == packet != stop.type("Cell") and stop["cube"].type_.length == 2
    assert stop.type("sides[9]").enumerators == {"Left": 1, "Right": 200}
    assert stop.type("std::uint64_t") == stop.type("unsigned long")


def test_a_refusal_has_its_code_and_place(stop: Stop) -> None:
    with pytest.raises(offsight.Refused) as raised:
        stop.eval('"é" + cursr')
    for refusal in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (refusal.code, refusal.expression, refusal.span) == ("unknown-name", '"é" + cursr', (6, 11))
        assert "`cursor`" in refusal.message and "^^^^" in str(refusal)


def test_options(core: Path, tmp_path: Path) -> None:
    with offsight.open(core, no_calls=True) as stop, refused("needs-call"):
        stop.eval("triangle(3)")
    with offsight.open(FIXTURES / "stops/tour/main.core", models=FIXTURES / "img.toml", no_compile=True) as stop:
        assert stop["view"].value_() == [[0, 1, 2], [3, 4, 5]]
    with (
        offsight.open(FIXTURES / "crash/mesh.core") as stop,
        pytest.warns(offsight.Caveat, match="source_dirs=") as seen,
    ):
        assert stop["k"] == stop["k"] == 102
    assert [warning.filename for warning in seen] == [__file__]
    with pytest.raises(offsight.Error, match="nowhere"):
        offsight.open(tmp_path / "nowhere")
    with pytest.raises(TypeError, match="source_dirs"):
        offsight.open(core, source_dir=".")  # type: ignore[call-arg]


def test_a_notebook_gets_tables_and_no_markup_of_the_programs(stop: Stop) -> None:
    assert repr(stop["cells[0]"]) == "(Cell) {id = 1, heat = 0.5}" and repr(stop["grid"][:, 1]).endswith("{2, 5}>")
    shown: list[Any] = [stop, stop.thread(), stop.type("Body"), stop.explain(), stop.table("words"), stop["cube"][::-1]]
    shown += [stop.where("flags"), *(stop[name] for name in ("words", "named", "greeting", "bodies", "queue", "grid"))]
    pages = [each._repr_html_() for each in shown]
    tags = {tag for page in pages for tag in re.findall(r"</?(\w*)", page)}
    assert tags <= {"div", "span", "code", "pre", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
    assert all("\x1b" not in page and len(page) < 200_000 for page in pages)
    assert "&lt;script&gt;" in pages[7] and "5,980 more" in pages[-2]
    cells = re.sub(r"(<.*?>)+", " ", pages[-1].partition("<table>")[2])
    assert cells.strip() == "[0] [1] [2] [0] 1 2 3 [1] 4 5 6"


def test_a_key_is_not_made_another(stop: Stop) -> None:
    many, named = stop["many"], stop["named"]
    assert [key in many for key in (1, 2**32 + 1, 1.5)] == [True, False, False]
    assert ("left" in named, "left\0over" in named) == (True, False)
    with pytest.raises(KeyError):
        many[2**32 + 1]


def test_a_long_double_is_formatted_with_its_own_digits(stop: Stop) -> None:
    assert f"{stop.eval('0.1L'):.25f}" == "0.1000000000000000000013553"
    assert str(abs(stop.eval("-0.0"))) == "0"


def test_a_frames_scan_answers_in_that_frame() -> None:
    with recorded("stops/tour/bottom.core") as stop:
        assert stop.frame(2).array("depth").tolist()[0] == int(stop.frame(2)["depth"]) == 2
