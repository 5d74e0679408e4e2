#!/usr/bin/env python3
"""Stands in for `offsight eval --exe F --core F --json --file F`, and answers with `oprint` in gdb.

A scorer of expression suites can then score the plug-in. Each scalar is taken from gdb's history.
OFFSIGHT names the real command, and GDB the debugger.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path


def answer_in_gdb() -> None:
    import gdb

    with open(os.environ["OPRINT_ANSWERS"], "w") as answers:
        for expression in Path(os.environ["OPRINT_EXPRESSIONS"]).read_text().splitlines():
            line: dict[str, object]
            try:
                gdb.execute(f"oprint {expression}", to_string=True)
                value = gdb.history(0)
                if value.type.strip_typedefs().code == gdb.TYPE_CODE_ENUM:
                    # gdb takes an enum as unsigned unless it has a negative enumerator.
                    value = value.cast(value.type.strip_typedefs().target())
                is_float = value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT
                line = {"ok": True, "scalar": repr(float(value)) if is_float else str(int(value))}
            except gdb.error as error:
                line = {"ok": False, "error": {"message": str(error)}}
            print(json.dumps({"expr": expression, **line}), file=answers, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["eval"])
    parser.add_argument("--json", action="store_true", required=True)
    for name in ("--exe", "--core", "--file"):
        parser.add_argument(name, required=True)
    arguments, settings = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        plugin, answers = Path(folder, "plugin.py"), Path(folder, "answers")
        plugin.write_bytes(subprocess.check_output([os.environ.get("OFFSIGHT", "offsight"), "plugin", "gdb"]))
        command = [os.environ.get("GDB", "gdb"), "-nx", "-q", "-batch", arguments.exe, arguments.core]
        command += ["-x", str(plugin), "-ex", f"osettings {shlex.join(settings)}", "-x", __file__]
        paths = {"OPRINT_EXPRESSIONS": arguments.file, "OPRINT_ANSWERS": str(answers)}
        subprocess.run(command, env={**os.environ, **paths}, stdout=subprocess.DEVNULL, check=True)
        sys.stdout.write(answers.read_text())


if "gdb" in sys.modules:
    answer_in_gdb()
else:
    main()
