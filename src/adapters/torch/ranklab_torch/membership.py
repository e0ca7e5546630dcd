"""The making of process groups: who joins, under which rules, and in which order."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from . import client, clock, cuda
from .collectives import Collectives
from .group import ProcessGroup
from .messages import Link
from .store import Store
from .work import Policy, Work

POLLS = 1000  # in one timeout


class Membership:
    """What one call of init_process_group began."""

    count = 0

    def __init__(self, claim: int, size: int, timeout: timedelta, bound: bool) -> None:
        rank = client.current()
        Membership.count += 1
        self.number = Membership.count + rank.welcome["restarts"]
        self.bound, self.policy = bound, Policy(timeout.total_seconds(), dist.DistStoreError)
        self.site = rank.site("dist.init_process_group")
        self._check_claim(claim, size)
        scripted = set(rank.welcome.get("scripted", ()))
        programs = [each for each in range(size) if each not in scripted]
        if self.number > 1 and rank.welcome.get("faulted"):
            self.number = self._rejoin(programs)
        link = self._link(programs, f"init_process_group {self.number}", False, self.policy)
        self.setup = Collectives(link, programs.index(rank.rank))
        self.world_ranks = list(range(size))  # by the rank that each claimed
        self._meet(claim, programs)

    def _check_claim(self, claim: int, size: int) -> None:
        rank = client.current()
        if size != rank.size:
            message = (
                f"init_process_group has world_size {size}, but {rank.size} ranks were started"
            )
            advice = "\n\n  next: take the size from WORLD_SIZE, or start as many ranks as it says"
            fields = {"session": "init_process_group", "expected": rank.size, "actual": size}
            rank.fail(self.site, "world_size_mismatch", message + advice, **fields)
        if not 0 <= claim < size:
            message = f"init_process_group has rank {claim}, outside a world of size {size}"
            rank.fail(self.site, "rank_out_of_range", message, rank=claim, size=size)

    def _rejoin(self, programs: list[int]) -> int:
        """Returns the number of the first meeting that lacks a rank, once all have come to it.

        Ranks may have had different numbers of lives, and some may still be down, which would fail
        a collective at once.
        """
        rank, arrivals, number = client.current(), Store("arrivals"), 2

        def have_come(ranks: list[int]) -> bool:
            return arrivals.check([f"{number} {each}" for each in ranks])

        def seems_dead(peer: int) -> bool:
            return bool(rank.call(self.site, client.WORLD, "seems_dead", peer)[0])

        while have_come(programs):
            number += 1
        arrivals.set(f"{number} {rank.rank}", "")
        for _ in range(POLLS):
            if have_come(programs) and not any(map(seems_dead, programs)):
                return number
            rank.call(self.site, client.WORLD, "sleep", self.policy.timeout / POLLS)
            clock.skip(self.policy.timeout / POLLS)
        missing = [each for each in programs if not have_come([each])]
        if missing:
            raise dist.DistStoreError(f"Timed out: ranks {missing} did not join again")
        return number

    def _meet(self, claim: int, programs: list[int]) -> None:
        rank = client.current()
        claims: dict[int, int] = {}
        work = Work(self.site, self.policy, lambda got: claims.update(zip(programs, got[0])))
        options = {"value": claim, "async": True}
        work.begin(self.setup.link.start(self.site, "collective", "allgather", options))
        work.settle()
        holders = {each: each for each in self.world_ranks if claims.get(each, each) == each}
        for process, claimed in claims.items():
            if holders.setdefault(claimed, process) != process and process == rank.rank:
                message = (
                    f"it gave init_process_group rank {claim}, as rank {holders[claim]} did\n\n"
                    "  next: take the rank from RANK; LOCAL_RANK repeats on each host"
                )
                rank.fail(self.site, "duplicate_rank", message, rank=claim, session="default")
        if len(holders) < rank.size:
            self.setup.barrier("dist.init_process_group").wait()  # raises for the duplicate's end
        self.world_ranks = [holders[each] for each in range(rank.size)]

    def _link(self, members: list[int], name: str | None, nccl: bool, policy: Policy) -> Link:
        options = {"name": name, "nccl": nccl, "bound": self.bound}
        handle = client.current().call(self.site, client.WORLD, "process_group", members, options)
        return Link(handle[0], members, nccl, policy)

    def announce(self, ranks: list[int]) -> None:
        """PyTorch numbers groups as it makes them, so all ranks must make the same ones in the same
        order. Only members wait for each other, though, so nobody waits for this."""
        started = self.setup.barrier("dist.new_group", f"ranks {ranks}")
        client.current().call(started.site, started.request or 0, "detach")

    def make_group(self, ranks: list[int], backend: str, options: Any) -> ProcessGroup:
        """`ranks` is empty for the default group."""
        members = [self.world_ranks[each] for each in ranks] or self.world_ranks
        name = f"new_group {options.group_id}" if ranks else "default"
        name += "" if self.number == 1 else f" of init_process_group {self.number}"
        is_world = name == "default" and members == sorted(members)
        nccl = follows_nccl(backend)
        error = dist.DistBackendError if nccl else RuntimeError
        policy = Policy(options.timeout.total_seconds(), error)
        if ranks and (self.bound or not nccl):
            meeting = self._link(members, name + ", as it is made", False, policy)
            Collectives(meeting, options.group_rank).barrier("dist.new_group").wait()
        link = self._link(members, None if is_world else name, nccl, policy)
        return ProcessGroup(link, options.group_rank, options.store)


def follows_nccl(backend: str) -> bool:
    """A backend for each device goes by whether the script uses a GPU."""
    semantics = client.current().welcome.get("semantics")
    if semantics:
        return bool(semantics == b"nccl")
    by_device = backend == "undefined" or ("nccl" in backend and "gloo" in backend)
    return cuda.is_wanted() if by_device else "nccl" in backend
