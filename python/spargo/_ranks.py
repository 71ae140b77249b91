"""The calls to mpi4py. It is imported only once a caller brings a communicator, since importing it starts MPI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from . import _native
from ._errors import DeviceError

Messages = list[tuple[int, memoryview]]


@cache
def _key() -> int:
    """That of the attribute in which a communicator keeps its duplicate, and frees it with itself."""
    from mpi4py import MPI

    return MPI.Comm.Create_keyval(delete_fn=lambda _comm, _key, duplicate: duplicate.Free())


class Communicator:
    """A duplicate of the caller's, so that no message of theirs can meet one of the library's.

    Each view is of the library's memory, and is valid only until its message is complete.
    """

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
            raise TypeError(f"comm must be an intracommunicator of mpi4py that this process is in, not {comm!r}")
        if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
            raise ValueError('spargo needs MPI_THREAD_SERIALIZED or more; set mpi4py.rc.thread_level = "serialized"')
        if comm.Get_attr(_key()) is None:
            comm.Set_attr(_key(), comm.Dup())
        self.comm: Any = comm.Get_attr(_key())
        self.wait = MPI.Request.Waitall

    def ranks(self) -> _native.Ranks:
        return _native.Ranks(self, self.comm.rank, self.comm.size)

    def all_gather(self, own: memoryview, lengths: list[int], gathered: memoryview) -> None:
        if len(set(lengths)) == 1:
            self.comm.Allgather(own, gathered)
        else:
            self.comm.Allgatherv(own, (gathered, lengths))

    def all_to_all(self, sent: memoryview, received: memoryview) -> None:
        self.comm.Alltoall(sent, received)

    def start(self, sends: Messages, receives: Messages) -> list[Any]:
        requests = [self.comm.Irecv(buffer, rank) for rank, buffer in receives]
        return requests + [self.comm.Isend(buffer, rank) for rank, buffer in sends]

    def expect_same(self, what: str, value: str) -> None:
        values = self.comm.allgather(value)
        for rank, other in enumerate(values):
            if other != values[0]:
                raise ValueError(f"{what} is {values[0]} on rank 0, but {other} on rank {rank}")

    @contextmanager
    def agreement(self) -> Iterator[Callable[[], None]]:
        """For a rank's own work on its arguments. If that fails on any rank, all raise, so that none is left waiting.

        The block calls the function that it gets just before its first collective call.
        """
        has_agreed = False

        def agree(failure: BaseException | None = None) -> None:
            nonlocal has_agreed
            has_agreed = True
            failures = self.comm.allgather(None if failure is None else _portable(failure))
            for rank, found in enumerate(failures):
                if found is not None:
                    kind, message = found
                    raise kind(message if len(set(failures)) == 1 else f"on rank {rank}: {message}") from failure

        try:
            yield agree
        except (Exception, KeyboardInterrupt) as failure:
            if has_agreed:
                raise
            agree(failure)


def _portable(failure: BaseException) -> tuple[type[BaseException], str]:
    """The exception's message, with the nearest of its classes that every rank can raise."""
    kinds = (KeyboardInterrupt, MemoryError, TypeError, ValueError, DeviceError)
    return next((kind for kind in kinds if isinstance(failure, kind)), RuntimeError), str(failure)
