"""Runs one workload once on one runtime."""

import os
import re
import resource
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import programs
from .workloads import FAILS, STALLS, UNSUPPORTED, Outcome, Workload

CORES = sorted(os.sched_getaffinity(0))
LOAD_SECONDS = 2
STALL_SECONDS = 10
UNSUPPORTED_STATUS = 64
SPARE_DESCRIPTORS = 100
# How long HTTP connections are left idle before their memory is counted.
IDLE_SECONDS = 6
# What most systems start a program with. A runtime that raises it has to put it back for each child.
USUAL_OPEN_FILES = 1024
H2_STREAMS = 8
TOOLS = {"wrk": "wrk", "wrk-latency": "wrk", "h2load": "h2load", "openssl": "openssl"}


class NoFigure(Exception):
    """Its argument is the word for the table."""


def prepare(workloads: list[Workload]) -> None:
    """Finds what is missing now, since later it would look like a runtime's failure."""
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    os.environ["BENCH_CERTS"] = str(programs.PROJECT / "tests/support/certs")
    if any(workload.name == "child" for workload in workloads):
        programs.need("prlimit")
    for workload in (workload for workload in workloads if workload.server):
        programs.need("taskset")
        if workload.client in TOOLS:
            programs.need(TOOLS[workload.client])
        if len(CORES) < 2:
            sys.exit(f"compare: {workload.name} needs 2 cores, one for the server and one for the client")
        if limit < (needed := workload.n + SPARE_DESCRIPTORS):
            sys.exit(f"compare: {workload.name} needs {needed} descriptors, and `ulimit -Hn` is {limit}")


@contextmanager
def running(*command: object, core: int | None = None, stderr: int | None = None) -> Iterator[subprocess.Popen]:
    pinned = () if core is None else ("taskset", "-c", core)
    words = [str(word) for word in pinned + command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def failure(process: subprocess.Popen) -> NoFigure:
    return NoFigure(UNSUPPORTED if process.wait() == UNSUPPORTED_STATUS else FAILS)


def first_line(process: subprocess.Popen) -> str:
    if not select.select([process.stdout], [], [], STALL_SECONDS)[0]:
        raise NoFigure(STALLS)
    if not (line := process.stdout.readline()):
        raise failure(process)
    return line.strip()


def output(process: subprocess.Popen, seconds: int) -> str:
    try:
        text, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise NoFigure(STALLS) from None
    if process.returncode:
        raise failure(process)
    return text


def cpu_ns(pid: int) -> int:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def resident_bytes(pid: int) -> int:
    """Page tables are included: they are part of a stack's price."""
    return 1024 * sum(map(int, re.findall(r"Vm(?:RSS|PTE):\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))


def load(*command: object) -> str:
    with running(*command, core=CORES[1]) as client:
        return output(client, LOAD_SECONDS + STALL_SECONDS)


def wrk(addr: str, workload: Workload) -> str:
    target = {"serve-tls": [f"https://{addr}/"], "serve-json": ["-H", "X-Key: open", f"http://{addr}/items/42"]}
    options = ["-t1", f"-c{workload.n}", f"-d{LOAD_SECONDS}s", "--latency"]
    summary = load("wrk", *options, *target.get(workload.server, [f"http://{addr}/"]))
    if re.search("Socket errors|Non-2xx", summary):
        raise NoFigure(FAILS)
    return summary


def count(pattern: str, summary: str) -> int:
    if not (found := re.search(pattern, summary)):
        raise NoFigure(FAILS)
    return int(found[1])


def requests_made(addr: str, workload: Workload) -> int:
    match workload.client:
        case "wrk":
            return count(r"(\d+) requests in", wrk(addr, workload))
        case "h2load":
            summary = load("h2load", f"-c{workload.n}", f"-m{H2_STREAMS}", f"-D{LOAD_SECONDS}", f"http://{addr}/")
            return count(r"(\d+) succeeded, 0 failed, 0 errored", summary)
        case "openssl":
            return count(r"(\d+) connections in", load("openssl", "s_time", "-connect", addr, "-new", "-time", LOAD_SECONDS))
    return int(load(programs.path("load"), "closed", addr, workload.n, LOAD_SECONDS))


def cpu_per_request(server: subprocess.Popen, addr: str, workload: Workload) -> float:
    before = cpu_ns(server.pid)
    if not (requests := requests_made(addr, workload)):
        raise NoFigure(STALLS)
    return (cpu_ns(server.pid) - before) / requests


def bytes_per_connection(server: subprocess.Popen, addr: str, connections: int, idle_seconds: int) -> float:
    before = resident_bytes(server.pid)
    with running(programs.path("load"), "hold", addr, connections, core=CORES[1]) as client:
        first_line(client)
        time.sleep(idle_seconds)
        grown = resident_bytes(server.pid) - before
        # The side that closes first stays in TIME_WAIT, and the client would do so on 10,000 ports.
        server.kill()
        server.wait()
    return grown / connections


def percentiles(addr: str, connections: int, rate: int) -> list[float]:
    return [float(figure) for figure in load(programs.path("load"), "open", addr, connections, LOAD_SECONDS, rate).split()]


def serve(program: Path, workload: Workload, rate: int) -> list[float]:
    """One core serves while another makes the load."""
    with running(program, workload.server, 1, 0, core=CORES[0]) as server:
        addr = first_line(server)
        match workload.client:
            case "open":
                return percentiles(addr, workload.n, rate)
            case "open-http":
                return percentiles(f"http://{addr}", workload.n, rate // 2)[:2]
            case "wrk-latency":
                found = re.findall(r" (?:50|99)% +([\d.]+)(us|ms|s)", wrk(addr, workload))
                return [float(figure) * {"us": 1, "ms": 1e3, "s": 1e6}[unit] for figure, unit in found]
            case "hold":
                return [bytes_per_connection(server, addr, workload.n, 0)]
            case "hold-http":
                return [bytes_per_connection(server, f"http://{addr}", workload.n, IDLE_SECONDS)]
        return [cpu_per_request(server, addr, workload)]


def once(program: Path, workload: Workload, procs: int, rate: int) -> Outcome:
    try:
        if workload.server:
            return serve(program, workload, rate)
        # Some peers are known to fail, and their backtraces would break up the table.
        quiet = None if program == programs.path("gopark") else subprocess.DEVNULL
        limited = ("prlimit", f"--nofile={USUAL_OPEN_FILES}:") if workload.name == "child" else ()
        with running(*limited, program, workload.name, procs, workload.n, stderr=quiet) as process:
            # Memory is not timed, and most of the wait is the kernel's, for clearing 9 GB of pages.
            return [float(output(process, STALL_SECONDS * (6 if workload.name == "idle" else 1)))]
    except NoFigure as why:
        return str(why)
