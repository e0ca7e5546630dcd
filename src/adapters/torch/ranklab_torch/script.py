"""Runs the script in a rank's process as torchrun would, and tells the runner how it ended."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import io
import os
import random
import runpy
import sys
import threading
import traceback
from typing import NoReturn

from . import client, places
from .values import Table


def _set_variables(given: dict[str, bytes | bool], rank: client.Client) -> None:
    defaults = {
        "LOCAL_RANK": rank.rank,
        "ROLE_RANK": rank.rank,
        "LOCAL_WORLD_SIZE": rank.size,
        "ROLE_WORLD_SIZE": rank.size,
        "GROUP_RANK": 0,
        "GROUP_WORLD_SIZE": 1,
        "ROLE_NAME": "default",
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_MAX_RESTARTS": 0,
        "TORCHELASTIC_RESTART_COUNT": rank.welcome["restarts"],
    }
    os.environ.update({name: str(value) for name, value in defaults.items()})
    for name, value in given.items():
        if isinstance(value, bytes):
            os.environ[name] = os.fsdecode(value)
        else:
            os.environ.pop(name, None)


def _seed(rank: client.Client) -> None:
    """Forked ranks would share their random state, which hides the bugs that it causes."""
    random.seed(f"{rank.welcome['seed']} {rank.rank} {rank.welcome['restarts']}")
    sys.modules["torch"].default_generator.manual_seed(random.getrandbits(63))
    numpy_seed = random.getrandbits(32)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(numpy_seed)


def _start(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv[:] = words[1:]
        sys.path.insert(0, os.getcwd())
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = words
        sys.path.insert(0, os.path.dirname(os.path.realpath(words[0])))
        runpy.run_path(os.path.abspath(words[0]), run_name="__main__")


def _clean_up() -> None:
    """What an interpreter does at its exit, short of the half second that unloading takes."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    gc.collect()
    for item in gc.get_objects():
        if issubclass(type(item), io.IOBase):
            with contextlib.suppress(Exception):
                item.flush()
    ctypes.CDLL(None).fflush(None)


def _fail(rank: client.Client, error: BaseException) -> NoReturn:
    place = places.raised_at(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = places.Place(error.filename, error.lineno)
    shown = traceback.TracebackException.from_exception(error)
    while shown.stack and places.owner(shown.stack[0].filename) in ("adapter", "python"):
        del shown.stack[0]
    text = "".join(shown.format()).rstrip()
    value = "".join(shown.format_exception_only()).strip()
    message = value.splitlines()[-1 if isinstance(error, SyntaxError) else 0]
    message += "\n\n  " + text.replace("\n", "\n  ")
    rank.fail(rank.site("", place), "rank_error", message, value=value, traceback=text)


def run(config: Table, calls: int, problem: str | None) -> NoReturn:
    rank = client.connect(calls)
    if problem:
        rank.fail(0, "unsupported", problem)
    from . import cuda, tensors, work

    if "folder" in config.fields:
        os.chdir(config.fields["folder"])
    tensors.share_through(config.fields.get("memory"))
    _set_variables(config.fields["variables"].fields, rank)
    _seed(rank)
    status = 0
    try:
        _start([os.fsdecode(word) for word in config.fields["script"]])
    except SystemExit as ending:
        in_a_group = sys.modules["torch.distributed"].is_initialized()
        if in_a_group and rank.is_owner() and not work.has_failed():
            rank.call(rank.site("sys.exit", places.raised_at(ending)), client.WORLD, "mark")
        if isinstance(ending.code, int):
            status = ending.code
        elif ending.code is not None:
            print(ending.code, file=sys.stderr)
            status = 1
    except BaseException as error:
        if rank.is_owner():
            _clean_up()
            work.fail_if_caused_by_a_wait(error)
            cuda.refuse_if_it_needed_a_gpu(error)
            _fail(rank, error)
        traceback.print_exc()
        status = 1
    _clean_up()
    os._exit(status & 0xFF)
