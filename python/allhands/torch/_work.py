"""Calls in flight, and their futures."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from queue import SimpleQueue
from typing import Any

import torch
import torch.distributed as dist
from torch.futures import Future

from .._native import Received, Request
from ..errors import Error, _make
from ._tensors import Steps


class Completer:
    """Completes a group's futures in order, on a thread that starts with the first of them.

    PyTorch waits for a future without calling the backend, so some other thread has to.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def submit(self, complete: Callable[[], None]) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="allhands futures", daemon=True)
                self._thread.start()
        # A future's callback may make a call and wait for its future, which only this thread could complete.
        if threading.current_thread() is self._thread:
            complete()
        else:
            self._queue.put(complete)

    def _serve(self) -> None:
        while complete := self._queue.get():
            complete()
            del complete

    def stop(self) -> None:
        self._queue.put(None)

    def join(self) -> None:
        if self._thread not in (None, threading.current_thread()):
            assert self._thread is not None
            self._thread.join()


class Work(dist.Work):  # type: ignore[misc, unused-ignore]
    """Some requests, and the steps that then remain to be done to the tensors."""

    def __init__(self, results: list[torch.Tensor], completer: Completer | None, explain: Callable[[Error], Error]):
        super().__init__()
        self.requests: list[Request] = []
        self.steps: Steps = []
        self.received: Received | None = None
        self.timeout: timedelta | None = None
        self._results, self._completer, self._explain = results, completer, explain
        self._failure: Exception | None = None
        self._future: Future[Any] | None = None
        self._lock = threading.Lock()

    def wait(self, timeout: timedelta | None = None) -> bool:
        # To PyTorch a timeout of zero is none.
        limit = timeout or self.timeout
        deadline = time.monotonic() + limit.total_seconds() if limit else None
        try:
            for request in self.requests:
                self.received = request.wait(None if deadline is None else max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise _make("timeout", f"the call has timed out: it is not over after {limit}") from None
        except Error as error:
            self._failure = self._explain(error)
        if self.steps and self._failure is None:
            self._finish()
        if self._failure is not None:
            raise self._failure
        return True

    def _finish(self) -> None:
        # Only in this mode may both parameters and tensors made for inference be written.
        with self._lock, torch.inference_mode():
            try:
                for step in self.steps:
                    step()
            except Exception as failure:
                self._failure = failure
            self.steps = []

    def is_completed(self) -> bool:
        try:
            return all(request.test() for request in self.requests) and self.wait()
        except Exception as failure:
            self._failure = self._failure or failure
            return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        self.is_completed()
        return self._failure

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._results

    def synchronize(self) -> None:
        self.wait()

    def _source_rank(self) -> int:
        if self.received is None:
            raise _make("argument", "only a receive has a source, and only once it has been waited for")
        return self.received.rank

    source_rank = _source_rank

    def get_future(self) -> "Future[Any]":
        if self._future is None:
            # Only an exception in a callback fails a future in a way that PyTorch's C++ can see.
            trigger: Future[None] = Future()
            self._future = trigger.then(lambda _: self.result())
            if self.is_completed():
                trigger.set_result(None)
            elif self._completer is not None:
                self._completer.submit(lambda: trigger.set_result(None))
            else:
                # A message may wait for as long as it likes, and must not hold up the collectives' futures.
                threading.Thread(target=trigger.set_result, args=(None,), daemon=True).start()
        return self._future
