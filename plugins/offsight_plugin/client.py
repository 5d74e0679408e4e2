"""One `offsight serve` process, and the JSON-RPC connection to it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
CANCELLED = -32800
# How often a wait looks for Ctrl-C, in milliseconds.
POLL_INTERVAL = 100


class OffsightError(Exception):
    """Something for the user to read."""


class ServerLostError(OffsightError):
    """The server has ended, and the request has no answer."""


class Client:
    def __init__(self, serve: Callable[[str, Json], object], is_interrupted: Callable[[], bool]) -> None:
        """`serve` answers the server's own requests."""
        program = os.environ.get("OFFSIGHT") or shutil.which("offsight")
        if program is None:
            raise OffsightError("`offsight` is not on PATH; put it there, or set OFFSIGHT to its path")
        # Unlike a pipe, a socket can be written without a SIGPIPE, which would end the debugger.
        self._socket, theirs = socket.socketpair()
        try:
            # In a session of its own, the server gets none of the terminal's signals.
            end = theirs.fileno()
            self._process = subprocess.Popen([program, "serve"], stdin=end, stdout=end, start_new_session=True)
        except OSError as error:
            self._socket.close()
            raise OffsightError(f"cannot start `{program}`: {error.strerror}") from None
        finally:
            theirs.close()
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._serve = serve
        self._is_interrupted = is_interrupted
        self._input = bytearray()
        self._last_id = 0

    @property
    def pid(self) -> int:
        return self._process.pid

    def initialize(self) -> None:
        self.request("initialize", {"capabilities": {}})
        self._send({"method": "initialized", "params": {}})

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def request(self, method: str, params: Json) -> Any:
        """Waits for the result. Ctrl-C cancels the request, and a second one gives the server up."""
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": params})
        try:
            response = self._response(self._is_interrupted)
        except KeyboardInterrupt:
            self._send({"method": "$/cancelRequest", "params": {"id": self._last_id}})
            try:
                self._response(lambda: False)
            except KeyboardInterrupt:
                self.close()
            raise
        if "error" not in response:
            return response.get("result")
        if response["error"]["code"] == CANCELLED:
            raise KeyboardInterrupt
        raise OffsightError(response["error"]["message"])

    def _response(self, is_interrupted: Callable[[], bool]) -> Json:
        while True:
            message = self._receive(is_interrupted)
            if "method" not in message:
                if message.get("id") == self._last_id:
                    return message
            elif "id" in message:
                result = None
                try:
                    result = self._serve(message["method"], message.get("params") or {})
                except Exception:
                    # What the debugger cannot supply is refused by the server, with its address or name.
                    result = None
                finally:
                    self._send({"id": message["id"], "result": result})

    def _send(self, message: Json) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
        try:
            self._socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body), socket.MSG_NOSIGNAL)
        except OSError:
            raise self._lost() from None

    def _receive(self, is_interrupted: Callable[[], bool]) -> Json:
        while True:
            end = self._input.find(b"\r\n\r\n")
            try:
                if end >= 0:
                    start = end + 4
                    stop = start + int(self._input[:end].splitlines()[0].partition(b":")[2])
                    if len(self._input) >= stop:
                        message: Json = json.loads(self._input[start:stop])
                        del self._input[:stop]
                        return message
                while not self._poll.poll(POLL_INTERVAL):
                    if is_interrupted():
                        raise KeyboardInterrupt
                more = self._socket.recv(1 << 16)
            except (OSError, ValueError, IndexError):
                raise self._lost() from None
            if not more:
                raise self._lost()
            self._input += more

    def _lost(self) -> ServerLostError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.2)
        # gdb may have collected the status itself, and then it reads as 0.
        status = self._process.returncode
        self.close()
        how = "" if not status else f" on signal {-status}" if status < 0 else f" with status {status}"
        return ServerLostError(f"the server ended{how}")
