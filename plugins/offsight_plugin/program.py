"""Keeps a server in step with the program that a debugger holds."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import TypeVar

from .client import Client, Json, OffsightError, ServerLostError
from .registers import REGISTERS
from .settings import parse_settings
from .syntax import without_quotes

T = TypeVar("T")


class RefusedError(OffsightError):
    """An expression has no value. The text shows the cause under the expression; `summary` is its one line."""

    def __init__(self, refusal: Json) -> None:
        super().__init__(refusal["rendered"])
        self.summary: str = refusal["message"]


class Program(ABC):
    """A subclass reads the debugger's state. Nothing here changes the program."""

    def __init__(self) -> None:
        self.is_busy = False
        # It changes whenever earlier answers about types may no longer hold.
        self.generation = 0
        # It changes whenever the server forgets the values that it keeps.
        self.openings = 0
        self._client: Client | None = None
        self._settings_text = ""
        self._settings: Json = {}
        self._warned: set[str] = set()
        self._last_kept = 0
        # The registers that each condition has turned out to need.
        self._needs: dict[str, int] = {}
        # What the server was last told. `None` means that it must be told again.
        self._identity: Hashable = None
        self._modules: Hashable = None
        self._stop: Hashable = None

    @abstractmethod
    def warn(self, text: str) -> None: ...

    @abstractmethod
    def executable(self) -> str:
        """The path of the program's file on this machine."""

    @abstractmethod
    def machine(self) -> str:
        """The program's processor, as a key of `REGISTERS`."""

    @abstractmethod
    def entry(self) -> int:
        """The address of its entry point."""

    @abstractmethod
    def core(self) -> str | None:
        """The path of the core, if the program is not live."""

    @abstractmethod
    def process(self) -> tuple[int, bool]:
        """The id of the process, or 0, and whether it runs on this machine."""

    @abstractmethod
    def modules_key(self) -> Hashable:
        """Changes when a module is loaded or unloaded, or the program starts anew."""

    @abstractmethod
    def stop_key(self) -> Hashable:
        """Changes when memory or registers may have. `None` if that cannot be known."""

    @abstractmethod
    def frame(self) -> Json | None:
        """The selected frame's thread, pc, recursion and inlining. `None` without a process."""

    @abstractmethod
    def threads(self) -> list[int]: ...

    @abstractmethod
    def registers(self, thread: int, names: tuple[str, ...]) -> dict[str, str]:
        """Those that are known, in hexadecimal digits."""

    @abstractmethod
    def read(self, address: int, length: int) -> str | None:
        """Memory in hexadecimal digits, if all of it can be read."""

    @abstractmethod
    def variables(self, expression: str) -> Json:
        """The values of the `$` names that the expression uses and the debugger knows."""

    def own_settings(self) -> Json:
        """What follows from the debugger's own settings."""
        return {}

    def is_interrupted(self) -> bool:
        return False

    def configure(self, text: str) -> str:
        """Carries out `osettings`, and returns what to print."""
        if text.strip():
            self._settings, self._settings_text = parse_settings(text), text.strip()
            self._identity = None
            self.generation += 1
        server = f"runs as process {self._client.pid}" if self._client else "has not started"
        return f"Settings: {self._settings_text or '--defaults'}. The server {server}."

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.warn(f"offsight: {text}")

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = self._identity = None
        self.generation += 1

    def ask(self, method: str, *, in_frame: bool = True, **params: object) -> Json:
        """Sends `offsight/debugger/METHOD` about the selected frame, or about none."""
        return self._persist(lambda client: self._ask(client, method, params, in_frame))

    def evaluate(self, expression: str) -> Json:
        return self.ask("evaluate", expression=expression, variables=self.variables(expression))

    def notes(self, answer: Json) -> list[str]:
        """A note that code is missing is given once, and without that code. Other notes bear on the value."""
        new = [note for note in answer["notes"] if note["text"] not in self._warned]
        missing = {note["text"] for note in new if note["hasSuggestions"]}
        hint = ["`osuggest` with the same expression shows the code to add to the program."] if missing else []
        self._warned |= missing
        return [note["text"] for note in new] + hint

    def suggest(self, expression: str) -> str:
        code: str = self.ask("suggest", expression=expression, variables=self.variables(expression))["code"]
        return code or "The program lacks no code for this."

    def keep_last(self) -> int:
        """Has the server keep the last result, which the debugger cannot hold, and returns its number."""
        self._last_kept += 1
        params = {"number": self._last_kept}
        self._persist(lambda client: client.request("offsight/debugger/keep", params))
        return self._last_kept

    def command(self, name: str, text: str) -> str:
        """What the command line's command of this name prints."""
        variables = self.variables(without_quotes(text))
        answer = self.ask("command", name=name, expression=text, variables=variables, directory=os.getcwd())
        if not answer["text"]:
            raise OffsightError(answer["problem"].rstrip())
        return f"{answer['text']}{answer['problem']}".rstrip()

    def holds(self, condition: str) -> bool:
        """Tests a condition at a breakpoint. Each register costs time, so more are sent only after a refusal."""
        params: Json = {"expression": condition, "variables": self.variables(condition)}
        choices = REGISTERS[self.machine()]

        def test(client: Client) -> bool:
            level = self._needs.get(condition, 0)
            while True:
                try:
                    answer = self._ask(client, "holds", params, True, choices[level])
                except ServerLostError:
                    raise
                except OffsightError:
                    level += 1
                    if level == len(choices):
                        raise
                else:
                    self._needs[condition] = level
                    return bool(answer["holds"])

        return self._persist(test)

    def _persist(self, work: Callable[[Client], T]) -> T:
        """Starts the server if none runs, and once more if it ends before the work is done."""
        if self.is_busy:
            raise OffsightError("offsight is already answering a request")
        self.is_busy = True
        try:
            try:
                return work(self._connect())
            except ServerLostError as loss:
                self.close()
                self.warn(f"offsight: {loss}; starting it again")
            try:
                return work(self._connect())
            except ServerLostError as loss:
                self.close()
                raise OffsightError(f"{loss} again, on the same request") from None
        except KeyboardInterrupt:
            # A read that was cut short has been cached as a failure.
            self._stop = self._modules = None
            raise
        finally:
            self.is_busy = False

    def _connect(self) -> Client:
        if self._client is None:
            self._client = Client(self._serve, self.is_interrupted)
            self._client.initialize()
        return self._client

    def _serve(self, method: str, params: Json) -> object:
        if method == "offsight/debugger/read":
            return [self.read(address, length) for address, length in params["ranges"]]
        if method == "offsight/debugger/registers":
            return self.registers(params["thread"], REGISTERS[self.machine()].all)
        return None

    def _ask(self, client: Client, method: str, params: Json, in_frame: bool, hit: tuple[str, ...] = ()) -> Json:
        """`hit` names the registers to send at a breakpoint's hit, where only one thread is described."""
        frame = self.frame() if in_frame else None
        modules, key = self.modules_key(), self.stop_key() if frame and not hit else None
        stop: Json = {"threads": []}
        if frame and hit:
            stop = {"threads": [frame["thread"]], "registers": self.registers(frame["thread"], hit), "repeats": True}
        elif frame and (key is None or (key, modules) != (self._stop, self._modules) or self._identity is None):
            stop = {"threads": sorted(self.threads(), key=lambda thread: thread != frame["thread"])}
        if modules != self._modules or self._identity is None:
            self._load(client, stop, modules)
        params = {**params, "frame": frame}
        if key is None or key != self._stop:
            params["stop"] = stop
        self._stop = None
        answer: Json = client.request(f"offsight/debugger/{method}", params)
        self._stop = key
        if "refusal" in answer:
            raise RefusedError(answer["refusal"])
        return answer

    def _load(self, client: Client, stop: Json, modules: Hashable) -> None:
        """Tells the server of the program's modules, and opens the program if it is another one."""
        path, (process, is_local) = self.executable(), self.process()
        try:
            # The server compares a remote library with its file once, and another process may have loaded another.
            identity = (path, os.stat(path).st_mtime_ns, 0 if is_local else process)
        except OSError as error:
            raise OffsightError(f"cannot open `{path}` on this machine: {error.strerror}") from None
        executable = {"path": path, "entry": self.entry(), "core": self.core()}
        stop = {**stop, "executable": {**executable, "process": process if is_local else None}}
        self._stop = self._modules = None
        self.generation += 1
        if identity == self._identity:
            answer = client.request("offsight/debugger/select", {"stop": stop})
        else:
            self._identity = None
            self.openings += 1
            answer = client.request("offsight/debugger/open", {**self.own_settings(), **self._settings, "stop": stop})
        self._identity, self._modules = identity, modules
        for warning in answer["warnings"] if stop["threads"] else []:
            self.warn_once(warning)
