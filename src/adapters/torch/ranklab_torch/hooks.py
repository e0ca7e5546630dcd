"""Puts the adapter in the place of PyTorch's backends and rendezvous. These names are private to
PyTorch, so one that is missing raises AttributeError here and not in a script."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Callable
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from . import client, clock, cuda, store, work
from .membership import Membership, follows_nccl

BACKEND = "ranklab"
TIMEOUTS = {True: timedelta(minutes=10), False: timedelta(minutes=30)}  # by whether it is NCCL

_membership: Membership | None = None
_making: tuple[list[int], str] = [], ""
_bound = False


def _replace(name: str) -> Callable[[Callable[..., Any]], None]:
    """The new function gets the old one, and its arguments by name."""

    def install(new: Callable[..., Any]) -> None:
        old = getattr(c10d, name)
        signature = inspect.signature(old)

        @functools.wraps(old)
        def replacement(*arguments: Any, **named: Any) -> Any:
            return new(old, signature.bind(*arguments, **named).arguments)

        for module in (c10d, dist):
            if getattr(module, name, None) is old:
                setattr(module, name, replacement)

    return install


def _init_process_group(old: Callable[..., Any], given: dict[str, Any]) -> None:
    global _bound
    device = given.pop("device_id", None)
    _bound = device is not None and cuda.is_gpu(device)
    backend = str(given.get("backend") or "").lower()
    if backend in ("mpi", "fake"):
        client.current().refuse(f'the backend "{backend}"')
    if _bound or backend == "nccl":
        cuda.note_wanted()
    given["pg_options"] = None
    old(**given)


def _rendezvous(_: Callable[..., Any], given: dict[str, Any]) -> Iterator[tuple[Any, int, int]]:
    query, found = parse_qs(urlparse(given["url"]).query), []
    for name in ("rank", "world_size"):
        value = given.get(name, -1)
        found.append(value if value != -1 else int(query.get(name, [os.environ[name.upper()]])[0]))
    yield store.Store("default"), found[0], found[1]


def _new_group(old: Callable[..., Any], given: dict[str, Any]) -> Any:
    global _membership, _making
    ranks, backend = list(given["global_ranks_in_group"]), given["backend"]
    if not ranks:
        _membership = Membership(given["group_rank"], given["group_size"], given["timeout"], _bound)
    elif _membership and given["group_name"].isdigit():
        _membership.announce(ranks)
    _making = ranks, str(backend)
    group, group_store = old(**{**given, "backend": BACKEND, "device_id": None})
    if group in c10d._world.pg_map:
        c10d._world.pg_map[group] = backend, group_store
    return group, group_store


def _create(options: Any, _: Any) -> dist.ProcessGroup:
    assert _membership
    return _membership.make_group(*_making, options)


def _batch(old: Callable[..., Any], given: dict[str, Any]) -> Any:
    operations = given["p2p_op_list"]
    c10d._check_p2p_op_list(operations)
    group = operations[0].group or c10d._get_default_group()
    group._start_coalescing(torch.device("cpu"))
    try:
        return old(operations)
    finally:
        group.link.end_batch()


def _refusal(feature: str) -> Callable[..., Any]:
    return lambda *_, **__: client.current().refuse(feature)


def install() -> None:
    dist.Backend.register_backend(BACKEND, _create, extended_api=True, devices=["cpu"])
    _replace("init_process_group")(_init_process_group)
    _replace("rendezvous")(_rendezvous)
    _replace("_new_process_group_helper")(_new_group)
    _replace("batch_isend_irecv")(_batch)
    _replace("_get_default_timeout")(lambda _, given: TIMEOUTS[follows_nccl(given["backend"])])
    dist.is_nccl_available = lambda: True
    dist.TCPStore, dist.FileStore = store.TCPStore, store.FileStore
    dist.split_group = _refusal("dist.split_group")
    dist.rpc.init_rpc = _refusal("torch.distributed.rpc")
    torch.multiprocessing.spawn = _refusal("torch.multiprocessing.spawn, as it starts the ranks")
    clock.install()
    cuda.install()
    work.install()
