#!/usr/bin/env python3
"""Times a debug adapter from `attach` to the first locals, for offsight and for lldb-dap.

Each round starts both adapters with an empty cache, and then again. They get the requests that VS Code sends, and must
list the same locals. lldb has its index cache on and does not preload symbols, which is its fastest setting.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

GOAL = 0.2


class Adapter:
    def __init__(self, command: list[str], cache: str) -> None:
        env = {**os.environ, "XDG_CACHE_HOME": cache, "DEBUGINFOD_URLS": ""}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self.unread: list[dict[str, Any]] = []
        self.sent = 0

    def send(self, command: str, **arguments: Any) -> int:
        self.sent += 1
        body = json.dumps({"seq": self.sent, "type": "request", "command": command, "arguments": arguments}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()
        return self.sent

    def until(self, field: str, wanted: object) -> Any:
        while not (found := [message for message in self.unread if message.get(field) == wanted]):
            length = int(self.process.stdout.readline().split(b":")[1])
            self.process.stdout.readline()
            self.unread.append(json.loads(self.process.stdout.read(length)))
            if self.unread[-1].get("success") is False:
                sys.exit(f"{self.process.args}: {self.unread[-1]}")
        return found[0].get("body")

    def ask(self, command: str, **arguments: Any) -> Any:
        return self.until("request_seq", self.send(command, **arguments))


def first_locals(command: list[str], attach: dict[str, Any], cache: str) -> tuple[float, set[str]]:
    """The seconds that they took, and their names."""
    adapter = Adapter(command, cache)
    adapter.ask("initialize", adapterID="bench", pathFormat="path", supportsVariablePaging=True)
    start = time.perf_counter()
    adapter.send("attach", **attach)
    adapter.until("event", "initialized")
    adapter.ask("configurationDone")
    thread = adapter.until("event", "stopped")["threadId"]
    adapter.ask("threads")
    frames = adapter.ask("stackTrace", threadId=thread, levels=20)["stackFrames"]
    frame = next(frame for frame in frames if frame.get("presentationHint", "normal") == "normal")
    scope = adapter.ask("scopes", frameId=frame["id"])["scopes"][0]
    variables = adapter.ask("variables", variablesReference=scope["variablesReference"])["variables"]
    seconds = time.perf_counter() - start
    # lldb writes its cache as it goes.
    adapter.send("disconnect")
    adapter.process.communicate()
    return seconds, {variable["name"] for variable in variables}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exe")
    parser.add_argument("core")
    parser.add_argument("--offsight", default="target/release/offsight")
    parser.add_argument("--lldb-dap", default="lldb-dap-22")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    times: dict[tuple[str, str], list[float]] = {}
    for _ in range(given.rounds):
        with tempfile.TemporaryDirectory() as cache:
            settings = ["symbols.enable-lldb-index-cache true", f"symbols.lldb-index-cache-path {cache}"]
            commands = [f"settings set {setting}" for setting in [*settings, "target.preload-symbols false"]]
            peers = {"program": given.exe, "coreFile": given.core, "initCommands": commands}
            adapters = {
                "offsight": ([given.offsight, "dap"], {"exe": given.exe, "core": given.core}),
                "lldb-dap": ([given.lldb_dap], peers),
            }
            for state in ("cold", "warm"):
                names = {}
                for tool, (command, attach) in adapters.items():
                    seconds, names[tool] = first_locals(command, attach, cache)
                    times.setdefault((state, tool), []).append(seconds)
                # lldb also lists the variables that are declared after the stop.
                if not names["offsight"] or not names["offsight"] <= names["lldb-dap"]:
                    sys.exit(f"the locals differ: {names}")

    ratios = []
    for state in ("cold", "warm"):
        own, peer = (statistics.median(times[state, tool]) for tool in ("offsight", "lldb-dap"))
        ratios.append(own / peer)
        print(f"{state}: offsight {own:.3f} s, lldb-dap {peer:.2f} s, ratio {own / peer:.3f} (goal {GOAL})")
    return int(max(ratios) >= GOAL)


if __name__ == "__main__":
    sys.exit(main())
