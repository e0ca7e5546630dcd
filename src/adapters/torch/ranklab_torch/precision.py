"""Makes autocast on the CPU give the types that it gives under CUDA, since ranks send them."""

from __future__ import annotations

import functools
from typing import Any

import torch

# Of the operations that only CUDA's autocast casts, the rest run in float32.
_NARROWED = """_convolution _scaled_dot_product_flash_attention addmv addr chain_matmul convolution
    einsum gru_cell linalg_multi_dot lstm_cell mv rnn_relu_cell rnn_tanh_cell""".split()
_PROMOTED = "addcdiv addcmul atan2 bilinear cross dot index_put scatter_add tensordot vdot".split()
_CAST = (torch.float16, torch.bfloat16, torch.float32)


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_cast(each, dtype) for each in value]
    return value.to(dtype) if isinstance(value, torch.Tensor) and value.dtype in _CAST else value


def _run(operator: Any, name: str, *arguments: Any, **named: Any) -> Any:
    wide = any(isinstance(each, torch.Tensor) and each.dtype == torch.float32 for each in arguments)
    narrow = name in _NARROWED or (name in _PROMOTED and not wide)
    dtype = torch.get_autocast_dtype("cpu") if narrow else torch.float32
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch.DispatchKey.AutocastCPU)):
        return operator(*_cast(arguments, dtype), **named)


@functools.cache  # which also keeps the library, and so its kernels, alive
def follow_cuda() -> Any:
    """The kernels are the dispatcher's, so they also run when a backward pass recomputes."""
    torch.backends.mkldnn.enabled = False  # it has the narrow types only on some processors
    library = torch.library.Library("aten", "IMPL")
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    for each in sorted(set(registered("AutocastCUDA")) - set(registered("AutocastCPU"))):
        space, _, full_name = each.partition("::")
        name, _, overload = full_name.partition(".")
        if space == "aten":
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            library.impl(operator, functools.partial(_run, operator, name), "AutocastCPU")
    return library
