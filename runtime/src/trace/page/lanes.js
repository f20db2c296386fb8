// What the timeline shows: a lane for each P, one for runs without a P, one for sysmon and one for a followed goroutine.

/** What was so from which step on. A span lasts until the next begins. */
class Lane {
  steps = [];
  values = [];
  marks = [];

  constructor(title) {
    this.title = title;
  }

  /** `value` is a goroutine, a text that starts with a key of `SHADES`, or undefined for a gap. */
  set(step, value) {
    if (value === this.values.at(-1)) return;
    this.steps.push(step);
    this.values.push(value);
  }
}

class Lanes {
  ps = Array.from({ length: trace.procs }, (_, p) => new Lane(`P${p}`));
  withoutP = new Lane("no P");
  sysmon = new Lane("sysmon");
  runningMs = new Set();
  /** From each spawn or wake to the run that it led to, in the order of the runs. */
  arrows = [];
  wakes = new Map();

  /** Builds the lanes, from each step in turn. */
  record(state, step, event) {
    if (!event) for (const m of state.ms.keys()) this.runningMs.add(m);
    else if (event.kind === "run") this.runningMs.add(actorOf(event));
    if (!event || ["run", "park", "yield", "exit", "acquire_p", "release_p", "retake"].includes(event.kind)) {
      this.ps.forEach((lane, p) => lane.set(step, state.holders.has(p) ? (state.runningOn(state.holders.get(p)) ?? "scheduler") : undefined));
      for (const m of this.runningMs) if (state.runningOn(m) === undefined) this.runningMs.delete(m);
      // Of several that run without a P, the lane shows the one that has run longest.
      this.withoutP.set(step, state.runningOn([...this.runningMs].find((m) => state.pOf(m) === undefined)));
    }
    this.sysmon.set(step, state.sysmonIsAsleep ? undefined : "watching");
    if (!event) return;

    if (event.by === "sysmon" && event.kind in SYSMON_DEEDS) this.sysmon.marks.push(step);
    if (event.kind === "spawn" || event.kind === "ready") {
      const lane = this.laneOf(actorOf(event), state);
      if (lane) this.wakes.set(event.g, { g: event.g, from: step, fromLane: lane });
    } else if (event.kind === "run" && this.wakes.has(event.g)) {
      this.arrows.push({ ...this.wakes.get(event.g), to: step, toLane: this.ps[event.p] });
      this.wakes.delete(event.g);
    }
  }

  laneOf(actor, state) {
    return actor === "sysmon" ? this.sysmon : this.ps[state.pOf(actor)];
  }

  /** From top to bottom, with goroutine `followed`, if any, first. */
  list(followed) {
    if (this.life?.g !== followed) this.life = followed === undefined ? undefined : lifeOf(followed);
    return [this.life, ...this.ps, this.withoutP.steps.length > 0 && this.withoutP, this.sysmon].filter(Boolean);
  }
}

function lifeOf(g) {
  const life = Object.assign(new Lane(`G${g}`), { g });
  const note = (step, event) => {
    if (event.g !== g) return;
    if (["spawn", "ready", "enqueue", "pick", "yield", "park_refused"].includes(event.kind)) life.set(step, "runnable");
    else if (event.kind === "park") life.set(step, `parked: ${event.reason}`);
    else if (event.kind === "no_stack") life.set(step, "parked: no stack");
    else if (event.kind === "run") life.set(step, g);
    else if (event.kind === "exit") life.set(step, undefined);
  };
  trace.earlier.forEach((event) => note(0, event));
  events.forEach((event, index) => note(index + 1, event));
  return life;
}
