"""Builds the programs, and says what they were built with and what they run on."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
PROJECT = BENCH.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCH / "target")).resolve()
GO = os.environ.get("GO", "go")


def need(tool: str) -> None:
    if not shutil.which(tool):
        sys.exit(f"compare: '{tool}' was not found: put it on PATH" + (" or in $GO" if tool == GO else ""))


def path(name: str) -> Path:
    return TARGET / f"release/bench-{name}"


def build() -> None:
    need("cargo")
    need(GO)
    # gopark is measured with the dependencies that it is tested with.
    shutil.copy(PROJECT / "Cargo.lock", BENCH / "gopark")
    cargo = ["cargo", "build", "--quiet", "--release", "--target-dir", TARGET]
    go = [GO, "build", "-buildvcs=false", "-o", path("go")]
    for folder, command in [(BENCH, [*cargo, "--locked"]), (BENCH / "gopark", cargo), (BENCH / "go", go)]:
        if subprocess.run(command, cwd=folder).returncode:
            sys.exit(f"compare: the build failed in {folder}")


def build_counting() -> Path:
    """gopark's program, with a runtime that counts. It has its own folder, because the flag rebuilds everything."""
    need("cargo")
    shutil.copy(PROJECT / "Cargo.lock", BENCH / "gopark")
    cargo = ["cargo", "build", "--quiet", "--release", "--target-dir", TARGET / "counting"]
    if subprocess.run(cargo, cwd=BENCH / "gopark", env={**os.environ, "RUSTFLAGS": "--cfg gopark_count"}).returncode:
        sys.exit("scaling: the build failed")
    return TARGET / "counting/release/bench-gopark"


def locked(folder: Path, crate: str) -> str:
    return re.search(rf'name = "{crate}"\nversion = "(.*)"', (folder / "Cargo.lock").read_text())[1]


def setup(rate: int) -> dict:
    """All that two runs must share for their rows to stand in one table."""
    rust = subprocess.check_output(["rustc", "--version"], cwd=BENCH, text=True).split()[1]
    go = subprocess.check_output([GO, "version"], text=True).split()[2].removeprefix("go")
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "versions": f"gopark {locked(PROJECT, 'gopark')}, Rust {rust}, Go {go}, Tokio {locked(BENCH, 'tokio')} "
        f"with hyper {locked(BENCH, 'hyper')}, May {locked(BENCH, 'may')}",
        "hardware": f"{model[1] if model else 'unnamed processor'} ({platform.machine()}"
        f"{', virtual machine' if ' hypervisor' in cpuinfo else ''}), {gibibytes:.0f} GiB, "
        f"Linux {platform.release().split('-')[0]}",
        "cores": len(os.sched_getaffinity(0)),
        "rate": rate,
    }
