"""Requests as PyTorch's Work, with the exceptions that it raises."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Callable, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from . import client, clock, places

# C++ may wrap an exception in another, which keeps only its text.
MARK = "[ranklab]"


class _Failure(NamedTuple):
    site: int
    request: int | None  # if it timed out, and is still open
    callers: list[places.Place]


_failure: _Failure | None = None
_promised: list[Work] = []  # those whose futures are not done
_on_gpu: dict[Work, None] = {}  # those under NCCL that are open, oldest first


def has_failed() -> bool:
    return _failure is not None


def exception(
    error: client.CallError, kind: type[Exception], site: int, request: int | None = None
) -> Exception:
    """What PyTorch would raise for a failed wait."""
    global _failure
    timed_out = error.kind == "recv_timeout"
    _failure = _Failure(site, request if timed_out else None, places.find(places.stack()))
    lead = "Timed out" if timed_out else "Connection closed by peer"
    return kind(f"{MARK} {lead}: {str(error).splitlines()[0]}")


def _wait_on(site: int, request: int) -> None:
    """After a timeout. If this never ends, no timeout would have been long enough, and the runner
    proves a deadlock. Where faults were injected, the timeout is the finding."""
    rank = client.current()
    if not rank.welcome.get("faulted"):
        with contextlib.suppress(client.CallError):
            rank.call(site, request, "wait")


def fail_if_caused_by_a_wait(error: BaseException | None) -> None:
    """Ends the rank with the wait's own error, if the script died of that."""
    while error and MARK not in str(error):
        error = error.__cause__ or error.__context__
    if not (error and _failure):
        return
    rank = client.current()
    if _failure.request is not None:
        rank.callers = _failure.callers
        _wait_on(_failure.site, _failure.request)
    rank.fail_with_last_error(_failure.site)


class Policy(NamedTuple):
    timeout: float
    error: type[Exception]


class Work(dist.Work):  # type: ignore[misc]
    """`finish` gets the request's results, and writes the tensors."""

    def __init__(
        self,
        site: int,
        policy: Policy,
        finish: Callable[[list[Any]], None],
        outputs: Sequence[Tensor] = (),
    ) -> None:
        super().__init__()
        self.site, self.policy, self.finish, self.outputs = site, policy, finish, list(outputs)
        self.request: int | None = None
        self.queue: list[Work] = []  # its group's open collectives, if it is one
        self.batch: list[Work] = []  # NCCL has one Work for a whole batch
        self.source = -1
        self.done = False
        self.error: Exception | None = None
        self.future: torch.futures.Future[list[Tensor]] | None = None
        self.place = places.find(places.stack(), "wait")[0]

    def begin(self, request: int) -> None:
        self.request = request
        if self.policy.error is dist.DistBackendError:
            _on_gpu[self] = None

    def _complete(self, results: list[Any]) -> None:
        self.done = True
        _on_gpu.pop(self, None)
        if self.request is not None:
            client.current().release(self.request)
        while self.queue and self.queue[0] is not self:
            self.queue[0].settle()
        del self.queue[:1]
        self.finish(results)
        if self.future:
            _promised.remove(self)
            self.future.set_result(self.outputs)

    def _ask(self, site: int, method: str, *arguments: Any, planned: bool = True) -> list[Any]:
        if self.error:
            raise self.error
        if self.request is None:
            raise RuntimeError("this call's batch has not ended")
        try:
            return client.current().call(site, self.request, method, *arguments)
        except client.CallError as error:
            if error.kind == "recv_timeout":
                clock.skip(arguments[0])
                if not planned:
                    _wait_on(site, self.request)  # or a handler would hide the hang
            client.current().call(site, self.request, "detach")
            self.error = exception(error, self.policy.error, site, self.request)
        _on_gpu.pop(self, None)
        if self in self.queue:
            self.queue.remove(self)
        if self.future:
            _promised.remove(self)
            self.future.set_exception(self.error)
        raise self.error

    def settle(self, site: int | None = None, timeout: float = 0) -> None:
        if not self.done:
            # A wait may be meant to time out if it has its own limit, or a Lua rank is a peer.
            planned = bool(timeout or client.current().welcome.get("scripted"))
            limit = timeout or self.policy.timeout
            self._complete(self._ask(site or self.site, "wait", limit, planned=planned))

    def _site(self, call: str) -> int:
        """A wait at the line that began the call is part of that call."""
        rank, place = client.current(), places.find(places.stack(), call)[0]
        return self.site if place[:2] == self.place[:2] and rank.is_owner() else rank.site(call)

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        for work in (self, *self.batch):
            if not work.done:
                work.settle(work._site("Work.wait"), timeout.total_seconds())
        return True

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        if not (self.done or self.error):
            with contextlib.suppress(self.policy.error):
                complete, *results = self._ask(self._site("Work.is_completed"), "test")
                if complete:
                    self._complete(results)
        return self.done or self.error is not None

    def is_success(self) -> bool:
        return self.error is None

    def exception(self) -> Exception | None:
        return self.error

    def result(self) -> list[Tensor]:
        self.wait()
        return self.outputs

    def _source_rank(self) -> int:
        return self.source

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        """Nothing completes a future unless the script's thread asks the runner, and C++ waits for
        one unseen. In a backward pass it does so only after the callbacks that are queued here.
        """
        if self.future:
            return self.future
        in_backward = torch._C._current_autograd_node() is not None
        from_python = "get_future" in sys._getframe(1).f_code.co_names
        if not (in_backward or from_python):
            self.settle()
        self.future = torch.futures.Future()
        if self.done:
            self.future.set_result(self.outputs)
            return self.future
        _promised.append(self)
        if in_backward:
            torch.autograd.Variable._execution_engine.queue_callback(_keep_promises)
        return self.future


def synchronize_gpu() -> None:
    """NCCL's calls run on the GPU, so to wait for that is to wait for them."""
    for work in list(_on_gpu):
        work.settle(client.current().site("torch.cuda.synchronize"))


def _keep_promises() -> None:
    while _promised:
        _promised[0].settle()


def install() -> None:
    """Makes a future's `wait` and `done` move the work that it may depend on."""
    wait, done = torch._C.Future.wait, torch._C.Future.done

    def wait_for_work(future: Any) -> Any:
        while _promised and not done(future):
            work = next((each for each in _promised if each.future is future), _promised[0])
            work.settle(work._site("Future.wait"))
        return wait(future)

    def poll_work(future: Any) -> bool:
        for work in [] if done(future) else list(_promised):
            work.is_completed()
        return bool(done(future))

    torch._C.Future.wait, torch._C.Future.done = wait_for_work, poll_work
