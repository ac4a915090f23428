"""`/healthz` and Prometheus `/metrics`."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import duckdb
from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from referee.daemon import Referee
from referee.store import queries
from referee.store.damage import StoreError, notice_path
from referee.store.rows import Row
from referee.store.tables import ClosingRow, IncidentRow, ModelCallRow, OrderEventRow, TurnRow

STORE_PATIENCE_S = 10


def routes(referee: Referee, webhook: Mapping[str, int]) -> list[web.RouteDef]:
    """The routes for the operator's port. The counts reveal open books' activity, so are not public."""
    metrics = _Metrics(referee, webhook)
    referee.store.listeners.append(metrics.on_rows)
    return [web.get("/healthz", partial(health, referee)), web.get("/metrics", metrics.answer)]


async def health(referee: Referee, request: web.Request) -> web.Response:
    """503 if the store is damaged or silent, or a window cannot be played. A market outage gives 200."""
    try:
        async with asyncio.timeout(STORE_PATIENCE_S):
            await referee.store.read_for("health", queries.record_head)
        store = "ok"
    except (TimeoutError, duckdb.Error, StoreError):
        store = "failing"
    if notice_path(referee.home.store).exists():
        store = "damaged"
    healthy = store == "ok" and not referee.troubles
    found = {
        "status": "ok" if healthy else "failing",
        "store": store,
        "windows_in_play": len(referee.contexts),
        "windows_failing": sorted(referee.troubles),
    }
    return web.json_response(found, status=200 if healthy else 503, headers={"Cache-Control": "no-store"})


class _Metrics(Collector):
    """Counts rows as they are committed. Like all Prometheus counters, these begin at 0 at each start."""

    def __init__(self, referee: Referee, webhook: Mapping[str, int]) -> None:
        self._referee, self._webhook, self._registry = referee, webhook, CollectorRegistry()
        counter = partial(Counter, namespace="referee", registry=self._registry)
        self._turns = counter("turns", "Turns ended.", ["network", "status"])
        self._orders = counter("order_events", "What happened to orders.", ["network", "event"])
        self._incidents = counter("incidents", "Outages, missed wakes and restarts.", ["network", "kind"])
        self._calls = counter("model_calls", "Requests to models.", ["result"])
        self._dollars = counter("compute_usd", "The priced part of the model bill.")
        self._ended = counter("windows_ended", "Windows ended.", ["state"])
        self._seconds = Histogram(
            "referee_turn_seconds",
            "Real time that bots took.",
            buckets=(0.1, 1, 5, 15, 60, 120, 300, 1200),
            registry=self._registry,
        )
        self._committed = Gauge(
            "referee_last_commit_timestamp_seconds", "The store's last commit.", registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def on_rows(self, rows: Sequence[Row]) -> None:
        self._committed.set_to_current_time()
        for row in rows:
            match row:
                case TurnRow():
                    self._turns.labels(self._network(row.run_id), row.status).inc()
                    if row.seconds is not None:
                        self._seconds.observe(row.seconds)
                case OrderEventRow():
                    self._orders.labels(self._network(row.run_id), row.event).inc()
                case IncidentRow():
                    self._incidents.labels(self._network(row.window_id), row.kind).inc()
                case ModelCallRow():
                    result = "failed" if row.error else "unpriced" if row.cost_usd is None else "priced"
                    self._calls.labels(result).inc()
                    self._dollars.inc(float(row.cost_usd or 0))
                case ClosingRow():
                    self._ended.labels(row.state).inc()

    def collect(self) -> Iterator[Metric]:
        referee = self._referee
        yield GaugeMetricFamily("referee_windows_in_play", "Windows being played.", len(referee.contexts))
        yield GaugeMetricFamily("referee_windows_failing", "Windows that fail.", len(referee.troubles))
        messages = CounterMetricFamily(
            "referee_webhook_messages", "Messages by their fate.", labels=["result"]
        )
        for result, count in self._webhook.items():
            messages.add_metric([result], count)
        yield messages

    async def answer(self, request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    def _network(self, window_or_run: str) -> str:
        contexts = self._referee.contexts.values()
        return next((context.row.network for context in contexts if window_or_run.startswith(context.id)), "")
