"""The process group, under the names by which PyTorch's Python and C++ call it."""

from __future__ import annotations

from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import client, work
from .collectives import Collectives
from .messages import Link
from .work import Work


def _listed(given: Tensor | list[Tensor]) -> list[Tensor]:
    return [given] if isinstance(given, Tensor) else list(given)


def _op(options: Any) -> dist.ReduceOp:
    """Python's bindings take an operation, or nothing, in place of options."""
    op = getattr(options, "reduceOp", options)
    return op if type(op) is dist.ReduceOp else dist.ReduceOp(op or dist.ReduceOp.SUM)


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


class _Batch(dist.Work):  # type: ignore[misc]
    def __init__(self, parts: list[Work]) -> None:
        super().__init__()
        self.parts = parts

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        return all(part.wait(timeout) for part in self.parts)

    def is_completed(self) -> bool:
        return all(part.is_completed() for part in self.parts)


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, link: Link, index: int, store: dist.Store) -> None:
        super().__init__(store, index, len(link.members))
        self.link, self.calls, self._name, self._description = (
            link,
            Collectives(link, index),
            "",
            "",
        )

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        return self.calls.reduce(_listed(tensors), _op(op if opts is None else opts))

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        operation = _op(opts if hasattr(opts, "reduceOp") else op)
        return self.calls.reduce(_listed(tensors), operation, _root(opts))

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        return self.calls.broadcast(_listed(tensors), _root(opts))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs = outputs if isinstance(inputs, Tensor) else outputs[0]
        return self.calls.all_gather(outputs, _listed(inputs)[0])

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        parts = [
            self.allgather([each[at] for each in outputs], one) for at, one in enumerate(inputs)
        ]
        return parts[-1]

    def all_gather_single(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self.calls.all_gather_flat(_listed(outputs), _listed(inputs))

    all_gather_single_coalesced = all_gather_single
    _allgather_base = allgather_into_tensor_coalesced = all_gather_single

    def gather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs = outputs if isinstance(inputs, Tensor) or not outputs else outputs[0]
        return self.calls.gather(outputs, _listed(inputs)[0], _root(opts))

    def gather_single(self, output: Tensor, given: Tensor, opts: Any = None) -> Work:
        at_root = _root(opts) == self.rank()
        outputs = list(output.data.view(self.size(), *given.shape)) if at_root else []
        return self.calls.gather(outputs, given, _root(opts))

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        inputs = inputs if isinstance(outputs, Tensor) or not inputs else inputs[0]
        return self.calls.scatter(_listed(outputs)[0], inputs, _root(opts))

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        inputs = inputs if isinstance(outputs, Tensor) else inputs[0]
        return self.calls.reduce_scatter(_listed(outputs)[0], inputs, _op(opts))

    def reduce_scatter_single(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self.calls.reduce_scatter_flat(_listed(outputs), _listed(inputs), _op(opts))

    reduce_scatter_single_coalesced = reduce_scatter_single
    _reduce_scatter_base = reduce_scatter_tensor_coalesced = reduce_scatter_single

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self.calls.all_to_all(outputs, inputs, "dist.all_to_all")

    def all_to_all_single(
        self, output: Tensor, given: Tensor, takes: list[int], gives: list[int], opts: Any = None
    ) -> Work:
        outputs, inputs = self.calls.split(output, takes), self.calls.split(given, gives)
        started = self.calls.all_to_all(outputs, inputs, "dist.all_to_all_single")
        started.outputs = [output]
        return started

    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None) -> Work:
        started = self.calls.barrier()
        timeout = getattr(opts, "timeout", timedelta(0)).total_seconds()
        if timeout > 0:
            started.policy = started.policy._replace(timeout=timeout)
        return started

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        if self.link.nccl:
            raise ValueError("monitored_barrier is only implemented for GLOO backend.")
        self.calls.barrier("dist.monitored_barrier").wait(timeout)

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self.link.send(tensors[0], peer, tag)

    def recv(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self.link.receive(tensors[0], peer, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.link.receive(tensors[0], None, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self.link.batch = [] if self.link.nccl else None

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        return _Batch(self.link.end_batch() + self.link.collectives)

    def shutdown(self) -> None:
        rank = client.current()
        if not work.has_failed() and rank.is_owner():
            rank.call(rank.site("dist.destroy_process_group"), client.WORLD, "mark")

    abort = shutdown

    def set_timeout(self, timeout: timedelta) -> None:
        self.link.policy = self.link.policy._replace(timeout=timeout.total_seconds())

    def _get_backend(self, device: torch.device) -> Any:
        return SimpleNamespace(
            supports_coalescing=False,
            supports_splitting=False,
            options=SimpleNamespace(_timeout=timedelta(seconds=self.link.policy.timeout)),
            name=self.getBackendName,
        )

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def getBackendName(self) -> str:
        return "ranklab"  # C++ takes "gloo" and "nccl" to mean its own classes

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc


# Their frames are the adapter's, which torch.compile must not trace.
for _name, _method in list(vars(ProcessGroup).items()):
    if "Work" in str(getattr(_method, "__annotations__", {}).get("return")):
        setattr(ProcessGroup, _name, torch.compiler.disable(_method))
