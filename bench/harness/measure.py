"""Runs one workload once on one runtime."""

import os
import re
import resource
import select
import subprocess
import sys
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


class NoFigure(Exception):
    """Its argument is the word for the table."""


def prepare(workloads: list[Workload]) -> None:
    """Finds what is missing now, since later it would look like a runtime's failure."""
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    for workload in (workload for workload in workloads if workload.server):
        programs.need("taskset")
        if workload.client == "wrk":
            programs.need("wrk")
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


def http_requests(addr: str, connections: int) -> int:
    summary = load("wrk", "-t1", f"-c{connections}", f"-d{LOAD_SECONDS}s", f"http://{addr}/")
    if re.search("Socket errors|Non-2xx", summary):
        raise NoFigure(FAILS)
    return int(re.search(r"(\d+) requests in", summary)[1])


def cpu_per_request(server: subprocess.Popen, addr: str, workload: Workload) -> float:
    before = cpu_ns(server.pid)
    if workload.client == "wrk":
        requests = http_requests(addr, workload.n)
    else:
        requests = int(load(programs.path("load"), "closed", addr, workload.n, LOAD_SECONDS))
    if not requests:
        raise NoFigure(STALLS)
    return (cpu_ns(server.pid) - before) / requests


def bytes_per_connection(server: subprocess.Popen, addr: str, connections: int) -> float:
    before = resident_bytes(server.pid)
    with running(programs.path("load"), "hold", addr, connections, core=CORES[1]) as client:
        first_line(client)
        grown = resident_bytes(server.pid) - before
        # The side that closes first stays in TIME_WAIT, and the client would do so on 10,000 ports.
        server.kill()
        server.wait()
    return grown / connections


def serve(program: Path, workload: Workload, rate: int) -> list[float]:
    """One core serves while another makes the load."""
    with running(program, workload.server, 1, 0, core=CORES[0]) as server:
        addr = first_line(server)
        if workload.client == "open":
            percentiles = load(programs.path("load"), "open", addr, workload.n, LOAD_SECONDS, rate)
            return [float(figure) for figure in percentiles.split()]
        if workload.client == "hold":
            return [bytes_per_connection(server, addr, workload.n)]
        return [cpu_per_request(server, addr, workload)]


def once(program: Path, workload: Workload, procs: int, rate: int) -> Outcome:
    try:
        if workload.server:
            return serve(program, workload, rate)
        # Some peers are known to fail, and their backtraces would break up the table.
        quiet = None if program == programs.path("gopark") else subprocess.DEVNULL
        with running(program, workload.name, procs, workload.n, stderr=quiet) as process:
            # Memory is not timed, and most of the wait is the kernel's, for clearing 9 GB of pages.
            return [float(output(process, STALL_SECONDS * (6 if workload.name == "idle" else 1)))]
    except NoFigure as why:
        return str(why)
