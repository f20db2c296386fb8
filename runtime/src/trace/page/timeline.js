// The timeline: a lane for each P, one for runs without a P, one for sysmon and one for a followed goroutine.

const SHADES = { scheduler: "#cdd4dc", runnable: "#fde68a", parked: "#e8ebef", watching: "#cdd4dc" };
const [LABELS, AXIS] = [64, 18];

/** What was so from which step on. A span lasts until the next begins. */
class Lane {
  constructor(title) {
    Object.assign(this, { title, steps: [], values: [], marks: [] });
  }

  /** `value` is a goroutine, a text that starts with a key of `SHADES`, or undefined for a gap. */
  set(step, value) {
    if (value === this.values.at(-1)) return;
    this.steps.push(step);
    this.values.push(value);
  }
}

class Timeline {
  constructor(canvas) {
    this.canvas = canvas;
    this.ps = Array.from({ length: trace.procs }, (_, p) => new Lane(`P${p}`));
    this.withoutP = new Lane("no P");
    this.sysmon = new Lane("sysmon");
    this.runningMs = new Set();
    /** From each spawn or wake to the run that it led to, in the order of the runs. */
    this.arrows = [];
    this.wakes = new Map();
    this.setAxis("step");
  }

  /** Builds the lanes, from each step in turn. */
  record(state, step, event) {
    if (!event) for (const m of state.ms.keys()) this.runningMs.add(m);
    else if (event.kind === "run") this.runningMs.add(actorOf(event));
    if (!event || ["run", "park", "yield", "exit", "acquire_p", "release_p", "retake"].includes(event.kind)) {
      const runner = (m) => state.firstAt(`running:${m}`);
      this.ps.forEach((lane, p) => lane.set(step, state.holders.has(p) ? (runner(state.holders.get(p)) ?? "scheduler") : undefined));
      for (const m of this.runningMs) if (runner(m) === undefined) this.runningMs.delete(m);
      // Of several that run without a P, the lane shows the one that has run longest.
      this.withoutP.set(step, runner([...this.runningMs].find((m) => state.pOf(m) === undefined)));
    }
    this.sysmon.set(step, state.sysmonIsAsleep ? undefined : "watching");
    if (!event) return;

    if (event.by === "sysmon" && event.kind in SYSMON_DEEDS) this.sysmon.marks.push(step);
    if (event.kind === "spawn" || event.kind === "ready") {
      const lane = event.by === "sysmon" ? this.sysmon : this.ps[state.pOf(actorOf(event))];
      if (lane) this.wakes.set(event.g, { g: event.g, from: step, fromLane: lane });
    } else if (event.kind === "run" && this.wakes.has(event.g)) {
      this.arrows.push({ ...this.wakes.get(event.g), to: step, toLane: this.ps[event.p] });
      this.wakes.delete(event.g);
    }
  }

  /** What P number `p` was running at `step`. */
  ranOn(p, step) {
    const { steps = [], values = [] } = this.ps[p] ?? {};
    return values[firstWhere(steps.length, (index) => steps[index] > step) - 1];
  }

  /** Gives goroutine `g` a lane of its own, or with none takes that away. */
  follow(g) {
    this.followed = g;
    this.life = g === undefined ? undefined : new Lane(`G${g}`);
    if (g === undefined) return;
    const note = (step, event) => {
      if (event.g !== g) return;
      if (["spawn", "ready", "enqueue", "pick", "yield", "park_refused"].includes(event.kind)) this.life.set(step, "runnable");
      else if (event.kind === "park") this.life.set(step, `parked: ${event.reason}`);
      else if (event.kind === "no_stack") this.life.set(step, "parked: no stack");
      else if (event.kind === "run") this.life.set(step, g);
      else if (event.kind === "exit") this.life.set(step, undefined);
    };
    trace.earlier.forEach((event) => note(0, event));
    events.forEach((event, index) => note(index + 1, event));
  }

  /** By "step", every event is as wide as any other. By "time", most are too close to tell apart. */
  setAxis(axis) {
    this.isByTime = axis === "time" && events.length > 0;
    [this.start, this.end] = [this.place(0), Math.max(this.place(events.length), this.place(0) + 1)];
    this.left = this.start;
    this.span = this.isByTime ? this.end - this.start : Math.min(this.end, 100);
  }

  /** Where a step is on the axis. */
  place(step) {
    return this.isByTime ? events[Math.max(step, 1) - 1].t : step;
  }

  x(step) {
    return LABELS + ((this.place(step) - this.left) / this.span) * this.width;
  }

  /** The last step at or before `x`. */
  stepAt(x) {
    const clamped = Math.min(Math.max(x, LABELS), LABELS + this.width);
    return Math.max(0, firstWhere(events.length + 1, (step) => this.x(step) > clamped + 0.5) - 1);
  }

  /** Keeps `step` where it is on the screen. */
  zoom(factor, step) {
    const span = Math.min(Math.max(this.span / factor, 10), this.end - this.start);
    this.left = this.place(step) - ((this.place(step) - this.left) / this.span) * span;
    this.span = span;
  }

  draw(step, spawns) {
    const hasRunsWithoutP = this.withoutP.steps.length > 0;
    const lanes = [this.life, ...this.ps, hasRunsWithoutP && this.withoutP, this.sysmon].filter(Boolean);
    const rem = parseFloat(getComputedStyle(this.canvas).fontSize);
    const pitch = Math.round(rem * (trace.procs > 3 ? 0.85 : 1.5));
    const [width, height] = [this.canvas.clientWidth, AXIS + lanes.length * pitch];
    this.canvas.style.height = `${height}px`;
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.width = width - LABELS - 2;

    const here = this.place(step);
    if (here < this.left || here > this.left + this.span) this.left = here - this.span * (here < this.left ? 0.8 : 0.2);
    this.left = Math.max(this.start, Math.min(this.left, this.end - this.span));

    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${rem * 0.8}px system-ui, sans-serif`;
    pen.textBaseline = "middle";
    const top = (lane) => AXIS + lanes.indexOf(lane) * pitch;
    pen.fillStyle = "#1d2733";
    for (const lane of lanes) pen.fillText(lane.title, 0, top(lane) + pitch / 2, LABELS - 4);
    pen.beginPath();
    pen.rect(LABELS - 1, 0, width, height);
    pen.clip();
    this.drawAxis(pen, height);
    for (const lane of lanes) this.drawLane(pen, lane, top(lane) + 1, pitch - 2, spawns);
    this.drawArrows(pen, step, (lane) => top(lane) + pitch / 2);
    pen.fillStyle = "#c2410c";
    pen.fillRect(this.x(step) - 1, 0, 2, height);
  }

  drawAxis(pen, height) {
    const rough = Math.max(1, this.span / 9);
    const power = 10 ** Math.floor(Math.log10(rough));
    const gap = power * [1, 2, 5, 10].find((multiple) => power * multiple >= rough);
    for (let tick = 0; tick < 10; tick++) {
      const at = (Math.ceil(this.left / gap) + tick) * gap;
      const x = LABELS + ((at - this.left) / this.span) * this.width;
      const digits = Math.min(15, 3 + Math.ceil(Math.log10(1 + at / gap)));
      pen.fillStyle = "#e8ebef";
      pen.fillRect(x, 0, 1, height);
      pen.fillStyle = "#5d6b7a";
      const label = this.isByTime ? duration(at, digits) : number(at);
      if (x + 4 + pen.measureText(label).width <= LABELS + this.width) pen.fillText(label, x + 4, AXIS / 2);
    }
  }

  /** Its cost depends on the width, and not on the length of the trace: a pixel is drawn only once. */
  drawLane(pen, { steps, values, marks }, y, height, spawns) {
    const right = LABELS + this.width;
    const indexAt = (x) => firstWhere(steps.length, (index) => this.x(steps[index]) > x) - 1;
    for (let index = Math.max(0, indexAt(LABELS)); index < steps.length && this.x(steps[index]) <= right; ) {
      const value = values[index];
      const from = Math.max(this.x(steps[index]), LABELS);
      const to = Math.max(Math.min(this.x(steps[index + 1] ?? events.length), right), from + 1);
      index = Math.max(index + 1, value === undefined ? 0 : indexAt(to));
      if (value === undefined) continue;

      const isG = typeof value === "number";
      const isDimmed = isG && this.followed !== undefined && value !== this.followed;
      pen.globalAlpha = isDimmed ? 0.4 : 1;
      pen.fillStyle = isG ? colourOf(value) : SHADES[value.split(":")[0]];
      const inset = value === "scheduler" || value === "watching" ? height * 0.3 : 0;
      pen.fillRect(from, y + inset, to - from, height - 2 * inset);
      if (!inset && to - from > 16) {
        const labels = isG ? [`G${value} ${spawns.get(value)?.name ?? ""}`, `G${value}`] : [value, value.split(":")[0]];
        pen.fillStyle = "#1d2733";
        pen.fillText(labels.find((label) => pen.measureText(label).width < to - from - 4) ?? "", from + 3, y + height / 2 + 1);
      }
    }
    pen.globalAlpha = 1;
    pen.fillStyle = "#1d2733";
    for (let x = LABELS - 1; ; ) {
      const mark = marks[firstWhere(marks.length, (index) => this.x(marks[index]) > x)];
      if (mark === undefined || this.x(mark) > right) break;
      pen.fillRect(this.x(mark) - 1, y + 2, 2, height - 4);
      x = this.x(mark) + 2;
    }
  }

  /** From waker to woken: those of the followed goroutine, or else that of the one which the event is about. */
  drawArrows(pen, step, middle) {
    const g = this.followed ?? events[step - 1]?.g;
    const [first, last] = this.followed === undefined ? [step, step] : [this.stepAt(0), this.stepAt(Infinity)];
    const shown = this.arrows.filter((arrow) => arrow.g === g && arrow.to >= first && arrow.from <= last);
    // More than these would hide the lanes.
    if (shown.length > 40) return;
    pen.strokeStyle = pen.fillStyle = "#1d2733";
    for (const { from, to, fromLane, toLane } of shown) {
      const [x0, y0, x1, y1] = [this.x(from), middle(fromLane), this.x(to), middle(toLane)];
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.lineTo(x1, y1);
      pen.stroke();
      pen.beginPath();
      pen.arc(x0, y0, 2.5, 0, 2 * Math.PI);
      pen.moveTo(x1, y1);
      for (const side of [-0.4, 0.4]) pen.lineTo(x1 - 9 * Math.cos(angle + side), y1 - 9 * Math.sin(angle + side));
      pen.fill();
    }
  }
}
