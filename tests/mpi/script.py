"""The cases of python_test.lua. The first argument picks one."""
import sys
import threading
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size


def pickled():
    print(world.sendrecv({"from": rank}, right, source=left))
    request = world.isend([rank] * 3, right, tag=4)
    print(world.recv(source=MPI.ANY_SOURCE, tag=4))
    request.wait()
    request = world.irecv(source=left)
    world.send("text", right)
    print(request.wait())
    print(world.bcast("news" if rank == 1 else None, root=1))
    print(world.scatter(list("abcdefgh"[:size]) if rank == 0 else None))
    print(world.gather(rank * "x"), world.allgather(rank), world.alltoall([rank] * size))
    print(world.reduce(rank), world.allreduce([rank]), world.scan(rank), world.exscan(rank))
    part = world.Split(rank % 2)
    print(part.allreduce(rank, MPI.MAX))
    part.Free()


def buffers():
    mine, other = array("d", [rank, 0.5]), array("d", [0, 0])
    MPI.Request.Waitall([world.Irecv(other, left), world.Isend(mine, right)])
    print(other)
    world.Allreduce(MPI.IN_PLACE, mine)
    every = array("i", [0] * size)
    world.Iallgather(array("i", [rank]), every).Wait()
    pair = MPI.INT.Create_contiguous(2).Commit()
    world.Bcast([every, 1, pair], root=0)
    pair.Free()
    grid = world.Create_cart([size], [True])
    print(mine, every, grid.Shift(0, 1))
    grid.Free()


def hang():
    print("before the hang")
    world.recv(source=left, tag=9)


def threads():
    receiver = threading.Thread(target=lambda: world.recv(source=rank))
    receiver.start()
    world.send(1, rank)


def error():
    if rank == 1:
        raise ValueError("a bug of the script's")
    world.barrier()


for name in sys.argv[1:]:
    globals()[name]()
