"""This process's side of the call protocol (docs/call-protocol.md)."""

from __future__ import annotations

import os
import socket
import struct
import sys
import threading
from typing import Any, NoReturn

from . import places
from .values import Table, decode, encode

VERSION, WORLD = 1, 0


class CallError(Exception):
    """The runner answered with an error."""

    def __init__(self, error: Table) -> None:
        super().__init__(error.text("message"))
        self.kind = error.text("kind")


class Client:
    """Only the process's first thread may call."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.settimeout(None)
        self._reader = self._socket.makefile("rb")
        self._outgoing: list[bytes] = []
        self._sites: dict[tuple[places.Place, str], int] = {}
        self._owner = os.getpid(), threading.get_ident()
        self.callers: list[places.Place] | None = None  # in place of the stack's
        self._tell("hello", VERSION)
        self.welcome: dict[str, Any] = self._await_answer()[1].fields
        self.rank: int = self.welcome["rank"]
        self.size: int = self.welcome["size"]

    def is_owner(self) -> bool:
        return self._owner == (os.getpid(), threading.get_ident())

    def _tell(self, *record: Any) -> None:
        data = encode(record)
        self._outgoing += struct.pack("<q", len(data)), data

    def _flush(self) -> None:
        outgoing, self._outgoing = self._outgoing, []
        self._socket.sendall(b"".join(outgoing))

    def _await_answer(self) -> Table:
        while True:
            self._flush()
            header = self._reader.read(8)
            if len(header) < 8:
                os._exit(1)
            answer: Table = decode(self._reader.read(struct.unpack("<q", header)[0]))
            if answer[0] != b"final_status":
                return answer
            callers = (self.callers or places.find(places.stack()))[1:]
            self._tell("status", [{"file": each.file, "line": each.line} for each in callers])

    def site(self, call: str, place: places.Place | None = None) -> int:
        """The number of the script's current line, as it makes that call."""
        if not place:
            place = places.find(places.stack(), call)[0]
            place = place._replace(via=places.handled_error() or place.via)
        if not self.is_owner():
            forked = self._owner[0] != os.getpid()
            source = "a process that the rank forked" if forked else "a second thread"
            inside = f" (in {place.via})" if place.via else ""
            self.refuse(f"{call} from {source}{inside}")
        return self._number(call, place)

    def _number(self, call: str, place: places.Place) -> int:
        if (place, call) not in self._sites:
            self._sites[place, call] = len(self._sites) + 1
            self._tell("site", len(self._sites), {**place._asdict(), "call": call or None})
        return self._sites[place, call]

    def call(self, site: int, target: int, method: str, *arguments: Any) -> list[Any]:
        """Returns the method's results. A new handle or request is its number."""
        self._tell("call", site, target, method, *arguments)
        answer = self._await_answer()
        if answer[0] != b"error":
            return answer[1:]
        error = CallError(answer[1])
        if error.kind not in ("recv_timeout", "peer_lost"):
            self.fail_with_last_error(site)
        raise error

    def release(self, target: int) -> None:
        self._tell("release", [target])

    def _end(self, *record: Any) -> NoReturn:
        if self._owner[0] != os.getpid():
            # The rank's own process numbers the sites, and may be in a call.
            self._outgoing, record = [], (0, *record[1:])
        self._tell("fail", *record)
        self._flush()
        os._exit(1)

    def fail(self, site: int, kind: str, message: str, **fields: Any) -> NoReturn:
        """Ends the rank, past any handler of the script's."""
        self._end(site, {"kind": kind, "message": message, **fields})

    def fail_with_last_error(self, site: int) -> NoReturn:
        self._end(site)

    def refuse(self, feature: str, place: places.Place | None = None) -> NoReturn:
        site = self._number("", place or places.find(places.stack())[0]._replace(via=None))
        message = f"ranklab does not support {feature}, so it cannot check this script"
        self.fail(site, "unsupported", message)


_client: Client | None = None


def connect(descriptor: int) -> Client:
    global _client
    _client = Client(descriptor)
    return _client


def current() -> Client:
    return _client or sys.exit("ranklab: this process is no rank")
