"""The ranks of a job that times an allreduce of 8 bytes on allhands and on mpi4py, in alternating samples.

Rank 0 prints the median microseconds of each, and then the median of the samples' ratios.
"""

import time
from statistics import median

import numpy
from mpi4py import MPI

import allhands

SAMPLES, CALLS = 21, 5000


def main() -> None:
    communicator = MPI.COMM_WORLD
    world, data, in_place = allhands.init(communicator), numpy.zeros(1), MPI.IN_PLACE
    times = numpy.zeros((SAMPLES, 2))
    for sample in times:
        world.barrier()
        start = time.perf_counter()
        for _ in range(CALLS):
            world.allreduce(data)
        middle = time.perf_counter()
        for _ in range(CALLS):
            communicator.Allreduce(in_place, data)
        sample[:] = middle - start, time.perf_counter() - middle
    world.allreduce(times, "max")
    ours, theirs = times.T * 1e6 / CALLS
    if world.rank == 0:
        print(f"{median(ours):.3f},{median(theirs):.3f},{median(theirs / ours):.3f}")


if __name__ == "__main__":
    main()
