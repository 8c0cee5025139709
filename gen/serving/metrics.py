"""The server's metrics for Prometheus. They hold counts and times, and no text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class ServerMetrics:
    """Holds the metrics of one server in a registry of their own."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = Counter("gen_requests", "Requests to predict, by their status.", ["status"], registry=registry)
        self.open_requests = Gauge(
            "gen_open_requests", "Requests that are accepted and not yet answered.", registry=registry
        )
        self.request_seconds = Histogram("gen_request_seconds", "From a request to its answer.", registry=registry)
        self.model_seconds = Histogram("gen_model_seconds", "The time of a batch.", registry=registry)
        sizes = [2**power for power in range(8)]
        self.batch_rows = Histogram("gen_batch_rows", "The rows of a batch.", buckets=sizes, registry=registry)
