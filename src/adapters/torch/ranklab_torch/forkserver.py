"""Imports PyTorch once, and forks a process for each rank.

It answers the requests that src/binding/os/forkserver.h describes, once it has written a byte to
say that it is ready. A request's config ends with its length.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import signal
import socket
import struct
import sys

from . import script
from .values import decode

PR_SET_PDEATHSIG, DESCRIPTORS = 1, 5
INTEGER = struct.Struct("i")


def _prepare() -> str | None:
    """Returns why no script can run, if none can."""
    try:
        import torch
        import torch._dynamo  # every optimizer imports it, which takes as long as torch itself
    except ImportError as problem:
        return (
            f"{sys.executable} cannot import PyTorch: {problem}\n\n"
            "  next: name the Python of the environment that has it"
        )
    kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        from . import hooks

        hooks.install()
    except (AttributeError, ImportError) as problem:
        return f"PyTorch {torch.__version__} lacks a hook that ranklab needs: {problem}"
    finally:
        sys.dont_write_bytecode = kept
    return None


def _reap(pid: int) -> int:
    for target in (-pid, pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(target, signal.SIGKILL)
    return os.waitpid(pid, 0)[1]


def _become_rank(descriptors: list[int], server: int, problem: str | None) -> None:
    config, folder, output, errors, calls = descriptors
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != server:
        return
    os.fchdir(folder)
    os.dup2(output, 1)
    os.dup2(errors, 2)
    data = os.pread(config, os.fstat(config).st_size, 0)
    for descriptor in (config, folder, output, errors):
        os.close(descriptor)
    os.set_inheritable(calls, False)
    script.run(decode(data[-8 - struct.unpack("<q", data[-8:])[0] : -8]), calls, problem)


def main(own_folder: str) -> None:
    channel = socket.socket(fileno=int(os.environ.pop("RANKLAB_CALLS").split(":")[0]))
    gc.disable()
    problem = _prepare()
    sys.path.remove(own_folder)
    gc.freeze()  # so that no child's collector copies the pages that they share
    gc.enable()
    channel.sendall(b"\1")
    server, children = os.getpid(), set()
    while True:
        request, descriptors, _, _ = socket.recv_fds(channel, INTEGER.size, DESCRIPTORS)
        if not request:
            break
        (answer,) = INTEGER.unpack(request)
        if answer:
            children.discard(answer)
            answer = _reap(answer)
        else:
            answer = os.fork()
            os.setpgid(answer, 0)  # on both sides, since either may run first
            if not answer:
                channel.close()
                _become_rank(descriptors, server, problem)
                os._exit(1)
            children.add(answer)
        for descriptor in descriptors:
            os.close(descriptor)
        channel.sendall(INTEGER.pack(answer))
    for child in children:
        _reap(child)
    os._exit(0)
