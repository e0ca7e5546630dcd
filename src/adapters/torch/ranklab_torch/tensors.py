"""Tensors as plain data, and their arithmetic."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from . import client
from .values import Table

LEAST_SHARED, SAMPLES = 1 << 16, 1024

# A large tensor goes into a memory file that the runner holds, after a page that counts the readers
# that have yet to take it. Each life of each rank has its own stretch. Ranks never run at once.
_memory: int | None = None
_next_offset = 0
READERS = struct.Struct("q")


def share_through(path: bytes | None) -> None:
    global _memory, _next_offset
    rank = client.current()
    if path and os.access(path, os.W_OK):
        _memory = os.open(path, os.O_RDWR)
        _next_offset = rank.rank << 50 | rank.welcome["restarts"] % 256 << 42


def type_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def describe(tensor: Tensor, flat: bool = False) -> str:
    """As "float32[2, 3]". Dimensions of 1 are left out, since they never matter."""
    shape = [tensor.numel()] if flat else [length for length in tensor.shape if length != 1]
    return f"{type_name(tensor)}{shape or [1]}"


def _dense(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    return (tensor.to_dense() if tensor.is_sparse else tensor).resolve_conj().contiguous()


def to_bytes(tensor: Tensor) -> bytes:
    tensor = _dense(tensor)
    return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


def version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def watch(tensor: Tensor) -> Callable[[], bool]:
    """Returns a test of whether it has changed. Views share a version, so the values decide."""

    def sample() -> bytes:
        return to_bytes(_dense(tensor).view(-1)[:: tensor.numel() // SAMPLES + 1])

    old_version, old_sample = version(tensor), sample()
    return lambda: version(tensor) != old_version and sample() != old_sample


def pack(tensor: Tensor, readers: int = 0) -> dict[str, Any]:
    """Given how many ranks will unpack it, it need not pass through the runner."""
    global _next_offset
    packed: dict[str, Any] = {"dtype": type_name(tensor), "shape": list(tensor.shape)}
    tensor = _dense(tensor)
    if _memory is None or not readers or tensor.nbytes < LEAST_SHARED:
        return {**packed, "data": to_bytes(tensor)}
    start = _next_offset
    _next_offset += (tensor.nbytes // mmap.PAGESIZE + 2) * mmap.PAGESIZE
    os.pwrite(_memory, READERS.pack(readers), start)
    data, done = memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())), 0
    while done < tensor.nbytes:
        done += os.pwrite(_memory, data[done:], start + mmap.PAGESIZE + done)
    return {**packed, "offset": start}


def unpack(packed: Sequence[Table], use: Callable[[list[Tensor]], None]) -> None:
    """The tensors last only while `use` runs. Raises ValueError if one is malformed."""
    mappings, found = [], []
    for each in packed:
        try:
            dtype, shape = getattr(torch, each.text("dtype")), list(each.fields["shape"])
            empty = torch.empty(shape, dtype=dtype, device="meta")
            data: Any
            if "offset" in each.fields and _memory is not None:
                length, flags = mmap.PAGESIZE + empty.nbytes, mmap.MAP_SHARED | mmap.MAP_POPULATE
                mappings.append(mmap.mmap(_memory, length, flags, offset=each.fields["offset"]))
                data = memoryview(mappings[-1])[mmap.PAGESIZE :]
            else:
                data = bytearray(each.fields["data"])
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            found.append(flat.view(shape))
        except (AttributeError, KeyError, RuntimeError, TypeError) as problem:
            raise ValueError("it is no tensor") from problem
    use(found)
    for mapping in mappings:
        (readers,) = READERS.unpack_from(mapping)
        READERS.pack_into(mapping, 0, readers - 1)
        if readers == 1:
            mapping.madvise(mmap.MADV_REMOVE)


def store(target: Tensor, value: Tensor) -> None:
    """As a real backend does, this writes behind autograd's back."""
    value = value.reshape(target.shape)
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        if target.is_sparse:
            target.copy_(value.to_sparse(target.sparse_dim()))
        else:
            target.data.copy_(value)


def overlap(one: Tensor, other: Tensor) -> bool:
    if not (one.is_contiguous() and other.is_contiguous()) or one.is_sparse or other.is_sparse:
        return one is other
    start, other_start = one.data_ptr(), other.data_ptr()
    return bool(start < other_start + other.nbytes and other_start < start + one.nbytes)


_FOLDS = {
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


def op_name(op: ReduceOp) -> str:
    return str(op.op.name)


def reduce_into(target: Tensor, parts: list[Tensor], op: ReduceOp) -> None:
    """In rank order, so that every rank gets the same bits."""
    name = op_name(op)
    if name == "PREMUL_SUM":
        parts = [part * op.__getstate__()[1] for part in parts]
    in_place = not target.is_sparse and not target.is_inference() and target.is_contiguous()
    total = target.data.view(-1) if in_place else torch.empty(target.numel(), dtype=target.dtype)
    so_far = parts[0].reshape(-1)
    for part in parts[1:]:
        so_far = _FOLDS.get(name, torch.add)(so_far, part.reshape(-1), out=total)
    if name == "AVG":
        exact = so_far.is_floating_point()
        so_far = torch.div(so_far, len(parts), rounding_mode=None if exact else "trunc", out=total)
    if so_far is not total or not in_place:
        store(target, so_far)


def store_joined(target: Tensor, parts: list[Tensor]) -> None:
    store(target, torch.cat([part.reshape(-1) for part in parts]))
