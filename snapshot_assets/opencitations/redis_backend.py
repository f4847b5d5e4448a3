"""Meta's identifiers as the keys of a Redis database.

The four commands go over a plain socket. redis-py takes ten times the server's time to pack each command
and read its answer, and a script that answers a whole batch doubles the server's.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRWPair

import numpy as np
import polars as pl

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.remedies import option
from snapshot_assets.opencitations.backend import Backend, Flags, NoAnswer

PASSWORD_VARIABLE = "SNAPSHOT_ASSETS_REDIS_PASSWORD"
YES, NO = b":1\r\n", b":0\r\n"
LONGEST_ANSWER = 300


class RedisBackend(Backend):
    batch_size = 20_000

    def __init__(self, host: str, port: int, db: int, password: str | None, timeout: float) -> None:
        if "@" in host or "/" in host:
            raise InputError(
                f"{option('redis_host')} takes a host name, not a URL. "
                f"A password goes in {PASSWORD_VARIABLE}."
            )
        super().__init__(f"Redis at {host}:{port}, database {db}", timeout)
        self._address, self._db = (host, port), db
        self._password = password or os.environ.get(PASSWORD_VARIABLE)

    def _is_empty(self) -> bool:
        with self._connected() as link:
            return self._call(link, "DBSIZE") == NO

    def _ask(self, identifiers: pl.Series) -> Flags:
        key = pl.first()
        commands = pl.format("*2\r\n$6\r\nEXISTS\r\n${}\r\n{}\r\n", key.str.len_bytes(), key).str.join()
        with self._connected() as link:
            link.write(identifiers.to_frame().select(commands.cast(pl.Binary)).item())
            link.flush()
            replies = _receive(link, len(identifiers))
            if self._call(link, "DBSIZE") == NO:
                raise NoAnswer("the database was emptied during the run")
        return np.asarray(np.frombuffer(replies, np.uint32) == np.frombuffer(YES, np.uint32))

    @contextmanager
    def _connected(self) -> Iterator[BufferedRWPair]:
        try:
            with socket.create_connection(self._address, self.timeout) as plug, plug.makefile("rwb") as link:
                plug.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._password:
                    self._call(link, "AUTH", self._password)
                if self._db:
                    self._call(link, "SELECT", str(self._db))
                yield link
        except OSError as error:
            raise NoAnswer(error) from None

    def _call(self, link: BufferedRWPair, *words: str) -> bytes:
        """Send a command whose answer is one line, and return that."""
        spelt = (b"$%d\r\n%b\r\n" % (len(word), word) for word in map(os.fsencode, words))
        link.write(b"*%d\r\n" % len(words) + b"".join(spelt))
        link.flush()
        answer = link.readline(LONGEST_ANSWER)
        if answer[:1] not in b"+:-":
            raise ServiceError(f"The server that should be {self.name} is not Redis. Check the port.")
        if not answer.endswith(b"\r\n") and len(answer) < LONGEST_ANSWER:
            raise NoAnswer("it closed the connection")
        if answer.startswith((b"-LOADING", b"-BUSY", b"-ERR max number of clients")):
            raise NoAnswer(_complaint(answer))
        if answer.startswith(b"-NOAUTH") or (answer.startswith(b"-") and words[0] == "AUTH"):
            raise ServiceError(f"{self.name} refused the login. Check {PASSWORD_VARIABLE}.")
        if answer.startswith(b"-"):
            raise ServiceError(f"{self.name} gave an error: {_complaint(answer)}.")
        return answer


def _receive(link: BufferedRWPair, count: int) -> bytearray:
    """Exactly `count` replies, each of them YES or NO."""
    replies = bytearray()
    while wanted := count * len(YES) - len(replies):
        if not (part := link.read1(wanted)):
            raise NoAnswer("it closed the connection")
        replies += part
        if b"-" in part:
            break
    if replies.count(YES) + replies.count(NO) != count:
        raise NoAnswer(_complaint(bytes(replies)))
    return replies


def _complaint(replies: bytes) -> str:
    text = replies[replies.find(b"-") + 1 :].partition(b"\r")[0][:LONGEST_ANSWER]
    return f"it answered {text.decode(errors='replace')!r}"
