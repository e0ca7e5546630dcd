"""The jobs that ranklab and torchrun both run. Rank 0 prints the figure."""

import os
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()


def train():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 16))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        model(torch.randn(8, 16)).square().mean().backward()
        optimizer.step()


def all_reduce():
    times = []
    for _ in range(9):
        data = torch.ones(25_000_000 // 4)
        dist.barrier()
        began = time.perf_counter()
        dist.all_reduce(data)
        dist.barrier()
        times.append(time.perf_counter() - began)
        assert data[-1] == size
    return f"seconds={sorted(times)[4]}"


def field(pid, file, name):
    with open(f"/proc/{pid}/{file}") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(name))


def memory():
    """The proportional set size of the ranks, their forkservers, and the two processes above."""
    train()
    pids, everyone = [os.getpid()], [None] * size
    for _ in range(3):
        pids.append(field(pids[-1], "status", "PPid:"))
    dist.all_gather_object(everyone, pids)
    pids = set(sum(everyone, [])) if rank == 0 else ()
    return f"mebibytes={sum(field(pid, 'smaps_rollup', 'Pss:') for pid in pids) / 1024}"


figure = globals()[sys.argv[1]]()
dist.barrier()
if figure and rank == 0:
    print(figure)
dist.destroy_process_group()
