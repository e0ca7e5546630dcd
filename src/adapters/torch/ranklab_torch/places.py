"""Where the script is: its own line, and what it has called in PyTorch."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import NamedTuple

ADAPTER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
MOST_CALLERS, LONGEST_ERROR = 4, 100

Frame = tuple[FrameType, int]


class Place(NamedTuple):
    file: str
    line: int
    via: str | None = None  # the part of a library that makes the call


@functools.cache
def owner(file: str) -> str:
    """One of "adapter", "torch", "package", "python" and "script"."""
    if os.path.normpath(file).startswith(ADAPTER):
        return "adapter"
    torch = sys.modules.get("torch")
    if torch and file.startswith(os.path.dirname(str(torch.__file__)) + os.sep):
        return "torch"
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR")  # torch.compile sets it as it begins
    if generated and file.startswith(os.path.join(os.path.abspath(generated), "")):
        return "python"
    if "/site-packages/" in file or "/dist-packages/" in file:
        return "package"
    return "python" if file.startswith((STANDARD_LIBRARY, "<frozen")) else "script"


def caller() -> str:
    """The owner of the code that called the function that asks."""
    return owner(sys._getframe(2).f_code.co_filename)


def stack() -> Iterator[Frame]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _name(frame: FrameType) -> str:
    own = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    return ("" if own is None else type(own).__name__ + ".") + frame.f_code.co_name


# Frames that only pass a call on.
_PLUMBING: tuple[str, ...] = (
    "c10d_logger.py",
    "overrides.py",
    "eval_frame.py",
    "_compile.py",
    "_contextlib.py",
)
_PLUMBING += ("nn/modules/module.py", "_ops.py", "_device.py")


def _via(inner: list[Frame], call: str) -> str | None:
    """What the script called, and the library's innermost line that is not torch.distributed's."""
    frames = [each for each in inner if not each[0].f_code.co_filename.endswith(_PLUMBING)]
    if not frames:
        return None
    entry = _name(frames[-1][0])
    for frame, line in frames:
        file = frame.f_code.co_filename
        if frame.f_code.co_name == "_engine_run_backward":
            return "DDP's backward"  # its reducer is in C++, and has no frame
        if not file.endswith("distributed_c10d.py"):
            return f"{entry}, at {file.rpartition('-packages/')[2]}:{line}"
    return None if call == "dist." + entry else "dist." + entry


def find(frames: Iterable[Frame], call: str = "") -> list[Place]:
    """The script's lines, innermost first. An installed script has only a package's."""
    inner: list[Frame] = []
    found: list[Place] = []
    for frame, line in frames:
        kind = owner(frame.f_code.co_filename)
        if kind == "script":
            found.append(
                Place(frame.f_code.co_filename, line, None if found else _via(inner, call))
            )
            if call or len(found) > MOST_CALLERS:
                break
        elif kind in ("torch", "package") and not found:
            inner.append((frame, line))
    for at, (frame, line) in enumerate([] if found else inner):
        if owner(frame.f_code.co_filename) == "package":
            return [Place(frame.f_code.co_filename, line, _via(inner[:at], call))]
    in_main = threading.current_thread() is threading.main_thread()
    return found or [Place("Python's exit" if in_main else "a thread", 0)]


def handled_error() -> str | None:
    """A `finally` or `except` that waits for other ranks hangs before the error is ever shown."""
    error = sys.exc_info()[1]
    if not (isinstance(error, Exception) and error.__traceback__):
        return None
    if owner(error.__traceback__.tb_frame.f_code.co_filename) != "script":
        return None
    place, value = raised_at(error), str(error).partition("\n")[0][:LONGEST_ERROR]
    where = f"{os.path.basename(place.file)}:{place.line}"
    return f"the handling of {type(error).__name__} from {where}" + (value and ": " + value)


def raised_at(error: BaseException) -> Place:
    return find(reversed(list(traceback.walk_tb(error.__traceback__))))[0]._replace(via=None)


def public_call(usual: str) -> str:
    """The function of torch.distributed whose frame is the outermost of those that led here."""
    for frame, _ in stack():
        file = frame.f_code.co_filename
        if file.endswith("distributed_c10d.py"):
            usual = "dist." + frame.f_code.co_name
        elif owner(file) != "adapter" and not file.endswith(_PLUMBING):
            break
    return usual
