"""The server's figures, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ttc.models.llm.answer import Answer
from ttc.models.llm.batch import Batch

_SECONDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 120)


class Metrics:
    def __init__(self, batch: Batch) -> None:
        self.registry = kept = CollectorRegistry()
        ProcessCollector(registry=kept)
        Gauge("ttc_requests_running", "Requests with a place.", registry=kept).set_function(lambda: batch.running)
        Gauge("ttc_requests_waiting", "Requests in the queue.", registry=kept).set_function(lambda: batch.waiting)
        self.errors = Counter("ttc_errors", "Replies that are errors.", ["status"], registry=kept)
        self._answers = Counter("ttc_requests", "Answers that have ended.", ["finish_reason"], registry=kept)
        self._given = Counter("ttc_prompt_tokens", "Tokens of their prompts.", registry=kept)
        self._made = Counter("ttc_generated_tokens", "Tokens of those answers.", registry=kept)
        self.first_token = Histogram("ttc_first_token_seconds", "Waits for it.", buckets=_SECONDS, registry=kept)
        self.step = Histogram("ttc_step_seconds", "Steps of the batch.", buckets=_SECONDS, registry=kept)

    def count(self, answer: Answer) -> None:
        self._answers.labels(answer.finish_reason).inc()
        self._given.inc(len(answer.prompt_tokens))
        self._made.inc(len(answer.tokens))
