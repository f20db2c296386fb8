"""The workloads, their goals, and the rows of the table that they give."""

from dataclasses import dataclass

RUNTIMES = {"gopark": "gopark", "go": "Go", "tokio": "Tokio", "may": "May"}
PEERS = ["go", "tokio", "may"]

# One figure for each of a workload's rows, or else one of these three words.
Outcome = list[float] | str
UNSUPPORTED, STALLS, FAILS = "-", "stalls", "fails"
PERCENTILES = {"open": [" p50", " p99", " p99.9"], "open-http": [" p50", " p99"], "wrk-latency": [" p50", " p99"]}


@dataclass(frozen=True)
class Workload:
    name: str
    # Operations, or for a server, connections.
    n: int
    unit: str
    # The most that gopark may cost, as a multiple of Go and of the cheapest peer.
    of_go: float
    of_best: float | None
    # For a workload with a client of its own: what the program serves, and which client loads it.
    server: str = ""
    client: str = ""

    def rows(self, outcomes: dict[str, Outcome]) -> list["Row"]:
        suffixes = PERCENTILES.get(self.client, [""])
        return [
            Row(self.name + suffix, self, {r: o if isinstance(o, str) else o[i] for r, o in outcomes.items()})
            for i, suffix in enumerate(suffixes)
        ]


@dataclass(frozen=True)
class Row:
    name: str
    workload: Workload
    cells: dict[str, float | str]

    def of_go(self, runtime: str = "gopark") -> float | None:
        cost, go = self.cells[runtime], self.cells["go"]
        return None if isinstance(cost, str) or isinstance(go, str) else cost / go

    def of_best(self) -> float | None:
        ours, peers = self.cells["gopark"], [self.cells[p] for p in PEERS if not isinstance(self.cells[p], str)]
        return None if isinstance(ours, str) or not peers else ours / min(peers)

    def meets_goal(self) -> bool:
        if self.of_go() is None or self.of_go() > self.workload.of_go:
            return False
        return self.workload.of_best is None or self.of_best() <= self.workload.of_best


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("spawn", 1_000_000, "ns/goroutine", 0.5, 0.8),
        Workload("yield", 4_000_000, "ns/yield", 0.5, 1.0),
        Workload("pingpong", 1_000_000, "ns/round trip", 0.5, 0.8),
        Workload("mpmc", 4_000_000, "ns/message", 0.8, 0.8),
        Workload("select", 2_000_000, "ns/select", 0.6, 1.0),
        Workload("mutex", 2_000_000, "ns/lock", 1.0, 1.0),
        Workload("skynet", 1_000_000, "ns/leaf", 0.7, 1.0),
        Workload("timers", 1_000_000, "ns/sleep", 0.7, 1.0),
        Workload("fileread", 400_000, "ns/4 KiB read", 1.0, None),
        Workload("echo", 200_000, "ns/round trip", 0.8, 1.0),
        Workload("churn", 10_000, "ns/connection", 0.85, 1.0),
        Workload("child", 100_000, "us/child", 1.0, None),
        Workload("idle", 1_000_000, "bytes/goroutine", 3.5, None),
        Workload("hog", 100, "us late, p95", 0.25, 0.25),
        Workload("hogs", 100, "us late, p95", 1.0, 1.0),
        Workload("serve-echo", 1000, "server CPU ns/request", 0.8, 1.0, "serve-echo", "closed"),
        Workload("serve-deadline", 1000, "server CPU ns/request", 0.8, 1.0, "serve-deadline", "closed"),
        Workload("serve-http", 256, "server CPU ns/request", 0.5, 1.0, "serve-http", "wrk"),
        Workload("serve-json", 256, "server CPU ns/request", 0.7, None, "serve-json", "wrk"),
        Workload("serve-h2", 32, "server CPU ns/request", 0.7, None, "serve-h2", "h2load"),
        Workload("serve-tls", 64, "server CPU ns/request", 0.7, None, "serve-tls", "wrk"),
        Workload("handshakes", 1, "server CPU ns/connection", 0.7, None, "serve-tls", "openssl"),
        Workload("idle-conns", 10_000, "bytes/connection", 3.5, None, "serve-echo", "hold"),
        Workload("idle-http", 10_000, "bytes/connection", 1.0, None, "serve-http", "hold-http"),
        Workload("latency", 1000, "us", 1.0, None, "serve-echo", "open"),
        Workload("latency-busy", 1000, "us", 1.0, None, "serve-busy", "open"),
        Workload("http-half", 256, "us", 1.0, None, "serve-http", "open-http"),
        Workload("http-full", 256, "us", 1.0, None, "serve-http", "wrk-latency"),
    ]
}
