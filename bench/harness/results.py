"""bench/results.json: the figures behind docs/performance.md, kept so that rows can be measured a few at a time."""

import json
import sys

from .programs import BENCH
from .workloads import WORKLOADS, Outcome, Row, Workload

FILE = BENCH / "results.json"


class Results:
    """The saved outcomes, by number of processors and workload, if they were measured on this very setup."""

    def __init__(self, setup: dict):
        self.setup = setup
        self.by_procs: dict[str, dict[str, dict[str, Outcome]]] = {}
        if FILE.exists():
            saved = json.loads(FILE.read_text())
            if changed := [key for key in setup if saved["setup"].get(key) != setup[key]]:
                print(f"{FILE.name} differs in {' and '.join(changed)}: --write starts a new table", file=sys.stderr)
            else:
                self.by_procs = saved["by_procs"]

    def _key(self, workload: Workload, procs: int) -> str:
        # Servers ignore --procs, and belong to the main table.
        return str(self.setup["cores"] if workload.server else procs)

    def get(self, workload: Workload, procs: int) -> dict[str, Outcome]:
        return self.by_procs.get(self._key(workload, procs), {}).get(workload.name, {})

    def put(self, workload: Workload, procs: int, outcomes: dict[str, Outcome]) -> None:
        self.by_procs.setdefault(self._key(workload, procs), {})[workload.name] = outcomes
        FILE.write_text(json.dumps({"setup": self.setup, "by_procs": self.by_procs}, indent=1) + "\n")

    def other_procs(self) -> list[int]:
        return sorted(set(map(int, self.by_procs)) - {self.setup["cores"]})

    def rows(self, procs: int) -> list[Row]:
        saved = self.by_procs.get(str(procs), {})
        return [row for name, workload in WORKLOADS.items() if name in saved for row in workload.rows(saved[name])]
