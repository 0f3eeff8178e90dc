"""The label holder's Prometheus metrics. No label comes from a request's content."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self, ready: Callable[[], bool], waiting: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "coterie_request_seconds", "Scoring requests.", ["code"], registry=registry
        )
        self.rows = Counter("coterie_rows", "Rows answered.", ["status"], registry=registry)
        self.batch_rows = Histogram(
            "coterie_batch_rows",
            "Rows scored at once.",
            buckets=[4**power for power in range(6)],
            registry=registry,
        )
        Gauge("coterie_ready", "1 if all parties answer.", registry=registry).set_function(ready)
        Gauge("coterie_waiting_rows", "Rows in the queue.", registry=registry).set_function(waiting)
