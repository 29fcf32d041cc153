"""Times the stages of numerical work, and holds each to one thread."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from threadpoolctl import ThreadpoolController


class StageTimer:
    """Adds up the calling thread's CPU time by stage, in `with timer("stage"):` blocks."""

    def __init__(self) -> None:
        self.cpu_s: dict[str, float] = defaultdict(float)
        self._total_s = 0.0
        self._inside = False
        self._pools = ThreadpoolController()

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        """Time a block. A stage within another is taken out of the outer one's time.

        The block runs with BLAS on one thread, because the matrices are small and threads can make
        them ten times slower. Outside it, a program that calls the API keeps its own setting.
        """
        start_s = time.thread_time() - self._total_s
        outermost, self._inside = not self._inside, True
        try:
            with self._pools.limit(limits=1) if outermost else nullcontext():
                yield
        finally:
            self._inside = not outermost
        spent_s = time.thread_time() - self._total_s - start_s
        self.cpu_s[stage] += spent_s
        self._total_s += spent_s
