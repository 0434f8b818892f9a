"""The one thread that drives the device."""

import contextlib
import threading
from collections.abc import Iterator

from ttc.models.llm.answer import Answer
from ttc.models.llm.batch import Batch
from ttc.models.llm.server.metrics import Metrics
from ttc.runtime.logs import logger


class Worker:
    def __init__(self, batch: Batch, metrics: Metrics) -> None:
        self._batch, self._metrics = batch, metrics
        self._has_news, self._is_ending = threading.Event(), False
        self.is_healthy = True  # its last step did not fail

    def add(self, answer: Answer) -> None:
        self._batch.add(answer)
        self._has_news.set()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, name="ttc-batch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_ending = True
            self._has_news.set()
            thread.join()

    def _work(self) -> None:
        while not self._is_ending:
            if not self._batch.running and not self._batch.waiting:
                self._has_news.wait()
                self._has_news.clear()
                continue
            try:
                with self._metrics.step.time():
                    self._batch.step()
                self.is_healthy = True
            except Exception:  # the batch has ended the answers that it hit, and the others may still succeed
                self.is_healthy = False
                logger.exception("ttc: a step of the batch failed")
