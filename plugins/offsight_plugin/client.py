"""One `offsight serve` process, and the JSON-RPC connection to it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
CANCELLED = -32800
# How often a wait looks for Ctrl-C, in seconds.
POLL_INTERVAL = 0.1


class OffsightError(Exception):
    """Something for the user to read."""


class ServerLostError(OffsightError):
    """The server has ended, and the request has no answer."""


@contextlib.contextmanager
def sigint(how: int) -> Iterator[None]:
    """Blocks Ctrl-C's signal in this thread for a while, or unblocks it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(how, {signal.SIGINT})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
        self._next_look = 0.0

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
        """Waits for the result. Ctrl-C cancels the request, and in gdb a second one gives the server up."""
        # A KeyboardInterrupt at just any point would lose a part of a message, and both sides would wait for good.
        with sigint(signal.SIG_BLOCK):
            self._last_id += 1
            self._next_look = time.monotonic() + POLL_INTERVAL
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
                    # A remote target can be slow to answer.
                    with sigint(signal.SIG_UNBLOCK):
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
                self._wait(is_interrupted)
                more = self._socket.recv(1 << 16)
            except (OSError, ValueError, IndexError):
                raise self._lost() from None
            if not more:
                raise self._lost()
            self._input += more

    def _wait(self, is_interrupted: Callable[[], bool]) -> None:
        """Looks for Ctrl-C by the clock, since a server that reads much memory is never silent."""
        while True:
            if time.monotonic() >= self._next_look:
                self._next_look = time.monotonic() + POLL_INTERVAL
                if signal.sigtimedwait({signal.SIGINT}, 0) or is_interrupted():
                    raise KeyboardInterrupt
            if self._poll.poll(1000 * POLL_INTERVAL):
                return

    def _lost(self) -> ServerLostError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.2)
        # gdb may have collected the status itself, and then it reads as 0.
        status = self._process.returncode
        self.close()
        how = "" if not status else f" on signal {-status}" if status < 0 else f" with status {status}"
        return ServerLostError(f"the server ended{how}")
