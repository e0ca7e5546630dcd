"""A key-value store that the runner holds, in place of those that use a port or a file."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from . import client, clock, work

DEFAULT_TIMEOUT = timedelta(seconds=300)

# C++ keeps no Python object alive.
_stores: list[Store] = []


class Store(dist.Store):  # type: ignore[misc]
    def __init__(self, name: str, timeout: timedelta = DEFAULT_TIMEOUT) -> None:
        super().__init__()
        self.name = name
        self.set_timeout(timeout)
        _stores.append(self)

    def _ask(self, action: str, key: str, *arguments: Any, call: str | None = None) -> Any:
        rank = client.current()
        site = rank.site("Store." + (call or action))
        try:
            return rank.call(site, client.WORLD, "store", self.name, action, key, *arguments)[0]
        except client.CallError as error:
            clock.skip(arguments[0])
            raise work.exception(error, dist.DistStoreError, site) from None

    def set(self, key: str, value: str | bytes) -> None:
        self._ask("set", key, value)

    def get(self, key: str) -> bytes:
        return bytes(self._ask("get", key, self.timeout.total_seconds()))

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        for key in keys:
            self._ask("get", key, (timeout or self.timeout).total_seconds(), call="wait")

    def add(self, key: str, amount: int) -> int:
        return int(self._ask("add", key, amount))

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> bytes:
        return bytes(self._ask("compare_set", key, expected, desired))

    def append(self, key: str, value: str | bytes) -> None:
        self._ask("append", key, value)

    def check(self, keys: list[str]) -> bool:
        return all(self._ask("check", key) for key in keys)

    def delete_key(self, key: str) -> bool:
        return bool(self._ask("delete_key", key))

    def num_keys(self) -> int:
        return int(self._ask("num_keys", ""))

    def clone(self) -> Store:
        return self


class TCPStore(Store):
    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = DEFAULT_TIMEOUT,
        *_: Any,
        **__: Any,
    ) -> None:
        super().__init__(f"port {port}", timeout)
        self.host, self.port = host_name, port


class FileStore(Store):
    def __init__(self, file_name: str, world_size: int = -1) -> None:
        super().__init__(f"file {file_name}")
        self.path = file_name
