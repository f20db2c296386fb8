// Reaches any step quickly, by replaying from the copy of the state that was kept last before it.

class Replay {
  /** `visit(state, step, event)` sees every step once. Step 0 has no event. */
  constructor(visit) {
    /** Each goroutine's spawn event, or null if the trace lacks it. */
    this.spawns = new Map();
    this.lastEvents = new Map();
    this.state = new State();
    trace.earlier.forEach((event) => this.learn(event));
    this.lastEvents.clear();
    this.checkpoints = [{ step: 0, state: new State(this.state) }];
    visit(this.state, 0);
    events.forEach((event, index) => {
      this.learn(event);
      visit(this.state, index + 1, event);
      // The larger the state, the rarer its copies, so that together they are no larger than the trace.
      const size = this.state.places.size + this.state.descs.size + this.state.ms.size;
      if (index + 1 - this.checkpoints.at(-1).step >= Math.max(256, size)) {
        this.checkpoints.push({ step: index + 1, state: new State(this.state) });
      }
    });
    this.step = events.length;
  }

  /** Applies an event for the first time, and adds to it what its sentences need to know of the state before it. */
  learn(event) {
    const { state } = this;
    if (event.kind === "spawn") this.spawns.set(event.g, event);
    else if (event.g && !this.spawns.has(event.g)) this.spawns.set(event.g, null);
    if (event.desc !== undefined) event.fd ??= state.descs.get(event.desc)?.fd;
    if (event.kind === "retake" || event.kind === "ask_to_yield") event.g = state.runningOn(`M${event.m}`);
    if (event.kind === "enqueue") {
      event.ahead = state.at(queuePlace(event.queue, event.p)).size;
      if (event.queue === "local") event.ahead += state.at(`runnext:${event.p}`).size;
    }
    event.previous = this.lastEvents.get(actorOf(event));
    this.lastEvents.set(actorOf(event), event);
    state.apply(event);
  }

  seek(wanted) {
    const step = clamp(wanted, 0, events.length);
    const { checkpoints } = this;
    const nearest = checkpoints[firstWhere(checkpoints.length, (index) => checkpoints[index].step > step) - 1];
    if (step < this.step || nearest.step > this.step + 1) {
      [this.step, this.state] = [nearest.step, new State(nearest.state)];
    }
    while (this.step < step) this.state.apply(events[this.step++]);
  }

  nameOf(g) {
    return this.spawns.get(g)?.name ?? "";
  }

  /** The event that led to this step. */
  get event() {
    return events[this.step - 1];
  }
}
