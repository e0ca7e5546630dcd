"""Runs on the CPU what a script puts on a GPU. PyTorch itself goes on seeing no GPU."""

from __future__ import annotations

import functools
import inspect
import warnings
from typing import Any, Callable

import torch
from torch.distributed import device_mesh, pipelining
from torch.distributed.fsdp import FullyShardedDataParallel, _init_utils
from torch.nn.parallel import DistributedDataParallel

from . import client, places, precision, work

_wanted = False
_current = 0
_FSDP_SIGNATURE = inspect.signature(FullyShardedDataParallel.__init__)


def is_wanted() -> bool:
    """Whether the script has asked for a GPU or for NCCL, or is to follow NCCL's rules."""
    return _wanted or client.current().welcome.get("semantics") == b"nccl"


def note_wanted() -> None:
    global _wanted
    _wanted = True


def is_gpu(device: Any) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def _on_cpu(device: Any) -> Any:
    if not is_gpu(device):
        return device
    note_wanted()
    return "cpu"


_MOVES = (torch.Tensor.to, torch._C._nn._parse_to)


class _DevicesOnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        if function is torch.Tensor.cuda or function is torch.Tensor.pin_memory:
            note_wanted()
            return arguments[0]
        if function is torch.device and arguments and type(arguments[0]) is int:
            arguments = "cuda", arguments[0]
        elif function in _MOVES:
            arguments = [_on_cpu(each) for each in arguments]
        if "device" in named:
            named = {**named, "device": _on_cpu(named["device"])}
        if named.get("pin_memory"):
            named = {**named, "pin_memory": False}
        return function(*arguments, **named)


def _for_scripts(module: Any, name: str, new: Callable[..., Any]) -> None:
    old = getattr(module, name)

    def either(*arguments: Any, **named: Any) -> Any:
        return (old if places.caller() == "torch" else new)(*arguments, **named)

    setattr(module, name, either)


def _set_device(device: Any) -> None:
    global _current
    note_wanted()
    _current = device if isinstance(device, int) else torch.device(device).index or 0


def _rewrite_arguments(owner: Any, name: str, rewrite: Callable[..., Any]) -> None:
    old = getattr(owner, name)

    @functools.wraps(old)
    def new(*arguments: Any, **named: Any) -> Any:
        arguments, named = rewrite(*arguments, **named)
        return old(*arguments, **named)

    setattr(owner, name, new)


def _ddp(
    self: Any,
    module: Any,
    device_ids: Any = None,
    output_device: Any = None,
    *rest: Any,
    **named: Any,
) -> Any:
    return (self, module, None, None, *rest), named


def _fsdp(*arguments: Any, **named: Any) -> Any:
    """With no `device_id` it looks for a GPU, as it should in a script that has asked for none."""
    given = _FSDP_SIGNATURE.bind(*arguments, **named)
    device = given.arguments.get("device_id")
    if _on_cpu(device) == "cpu" or (device is None and is_wanted()):
        given.arguments["device_id"] = torch.device("cpu")
    return given.args, given.kwargs


def _stage(
    self: Any,
    submodule: Any,
    stage_index: int,
    num_stages: int,
    device: Any,
    *rest: Any,
    **named: Any,
) -> Any:
    device = torch.device(_on_cpu(device))
    return (self, submodule, stage_index, num_stages, device, *rest), named


def _autocast(
    self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *rest: Any, **named: Any
) -> Any:
    """A script for the CPU keeps PyTorch's behaviour."""
    if is_wanted() and device_type in ("cuda", "cpu"):  # `tensor.device.type` is the second
        device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        if enabled:
            precision.follow_cuda()
    return (self, device_type, dtype, enabled, *rest), named


def _scaler(self: Any, device: str = "cuda", *rest: Any, **named: Any) -> Any:
    """FSDP's makes collectives, unless it is disabled."""
    return (self, "cpu" if is_wanted() and is_gpu(device) else device, *rest), named


def _mesh(self: Any, device_type: str, *rest: Any, **named: Any) -> Any:
    return (self, _on_cpu(device_type), *rest), named


def _init_mesh(device_type: str, *rest: Any, **named: Any) -> Any:
    return (_on_cpu(device_type), *rest), named


def _refuse_call(*_: Any, **__: Any) -> None:
    """Whatever else needs CUDA starts it first."""
    name = "this use of CUDA"
    for frame, _line in places.stack():
        file = frame.f_code.co_filename
        if "/torch/cuda/" in file and frame.f_code.co_name != "_lazy_init":
            name = "torch.cuda." + frame.f_code.co_name
        elif places.owner(file) == "script":
            break
        elif "/torch/_inductor/" in file:  # which learns by trying whether there is a GPU
            raise AssertionError("Torch not compiled with CUDA enabled")
    client.current().refuse(name)


# How PyTorch says that it has no GPU, where no hook comes first.
_NO_GPU = {
    "SyncBatchNorm layers only work with GPU": "SyncBatchNorm",
    "SyncBatchNorm expected input tensor to be on GPU": "SyncBatchNorm",
    "not compiled with CUDA enabled": "this use of CUDA",
    "without ATen_cuda library": "this use of CUDA",
}


def refuse_if_it_needed_a_gpu(error: BaseException) -> None:
    for text, feature in _NO_GPU.items():
        # SyncBatchNorm in a script for the CPU is the script's own mistake.
        if text in str(error) and (is_wanted() or feature != "SyncBatchNorm"):
            client.current().refuse(feature, places.raised_at(error))


def _refuse_class(name: str) -> None:
    def refuse(*_: Any, **__: Any) -> None:
        client.current().refuse("torch.cuda." + name)

    getattr(torch.cuda, name).__new__ = refuse


_NO_WORK = ("empty_cache", "reset_peak_memory_stats")
_NO_MEMORY = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def install() -> None:
    for module in (torch.cuda, torch.accelerator):
        _for_scripts(module, "is_available", is_wanted)
        _for_scripts(module, "device_count", lambda: client.current().size)
        _for_scripts(module, "synchronize", lambda *_, **__: work.synchronize_gpu())
        for name in _NO_WORK + _NO_MEMORY:
            if hasattr(module, name):
                _for_scripts(module, name, lambda *_, **__: 0)
    _for_scripts(torch.cuda, "set_device", _set_device)
    _for_scripts(torch.cuda, "current_device", lambda: _current)
    _for_scripts(torch.cuda, "get_device_name", lambda *_: "ranklab's CPU")
    _for_scripts(torch.cuda, "get_rng_state", lambda *_, **__: torch.get_rng_state())
    _for_scripts(torch.cuda, "set_rng_state", lambda state, *_, **__: torch.set_rng_state(state))
    _for_scripts(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    _for_scripts(torch.accelerator, "set_device_index", _set_device)
    _for_scripts(torch.accelerator, "current_device_index", lambda: _current)
    _for_scripts(torch.accelerator, "current_accelerator", lambda *_, **__: torch.device("cuda"))
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = lambda *_: None
    torch.cpu.Stream.synchronize = lambda _: None  # for FSDP1's offload
    torch.cuda.nccl.version = lambda: (2, 30, 0)  # whose rules ranklab follows
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        module._lazy_init = _refuse_call
    for name in ("Stream", "Event", "CUDAGraph"):
        _refuse_class(name)
    _rewrite_arguments(DistributedDataParallel, "__init__", _ddp)
    _rewrite_arguments(torch.autocast, "__init__", _autocast)
    _rewrite_arguments(torch.amp.GradScaler, "__init__", _scaler)
    warnings.filterwarnings("ignore", "'pin_memory' argument is set as true but no accelerator")
    _rewrite_arguments(FullyShardedDataParallel, "__init__", _fsdp)
    _rewrite_arguments(pipelining.stage._PipelineStageBase, "__init__", _stage)
    check = _init_utils._check_module_states_for_sync_module_states  # that they are on a GPU
    setattr(_init_utils, check.__name__, lambda *given: is_wanted() or check(*given))
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, lambda *_, **__: 0)
    _rewrite_arguments(torch, "set_default_device", lambda device: ([_on_cpu(device)], {}))
    _rewrite_arguments(device_mesh.DeviceMesh, "__init__", _mesh)
    _rewrite_arguments(device_mesh, "init_device_mesh", _init_mesh)
    torch.distributed.init_device_mesh = device_mesh.init_device_mesh
    torch.serialization.register_package(
        0, lambda _: None, lambda storage, place: storage if is_gpu(place) else None
    )
    _DevicesOnCpu().__enter__()
