// Chooses the step: by hand or by playing, among the stops that the topic and the followed goroutine leave.

const ofKind = (...kinds) => (event) => kinds.includes(event.kind);
/** The events at which stepping and playing can be made to stop. */
const TOPICS = {
  all: { label: "every event", has: () => true },
  runs: { label: "runs", has: ofKind("run") },
  queues: { label: "queues", has: ofKind("enqueue", "pick") },
  steals: { label: "steals", has: (event) => event.why === "stolen" || event.source === "stolen" },
  global: { label: "the global queue", has: (event) => event.queue === "global" || event.from === "global" },
  parks: { label: "parks and wakes", has: ofKind("park", "park_refused", "ready") },
  network: { label: "the network", has: ofKind("netpoll", "poll_open", "poll_desc", "poll_close", "network") },
  timers: { label: "timers", has: (event) => ofKind("timer_set", "timers_fire", "clock_jump")(event) || event.why === "timer" },
  retakes: { label: "syscalls, retakes", has: ofKind("syscall_enter", "syscall_exit", "ask_to_yield", "retake", "handoff") },
  threads: { label: "threads", has: ofKind("acquire_p", "release_p", "m_state", "wake_m", "new_m", "sysmon") },
};

class Player {
  topic = "all";
  followed;
  /** The steps at which stepping stops, in order. */
  stops = [];
  /** In stops a second. */
  speed = 2;
  /** While a pointer is down on the board, playing waits, so that what is under it stays to be clicked. */
  isHeld = false;
  /** The request for the next frame, while playing. */
  frame;

  /** Stops only at events on `topic` whose sentence names goroutine `followed`, if there is one. */
  filter(topic, followed) {
    Object.assign(this, { topic, followed });
    const isStop = (event) => TOPICS[topic].has(event) && (followed === undefined || isAbout(event, followed));
    this.stops = events.flatMap((event, index) => (isStop(event) ? index + 1 : []));
  }

  stopsBefore(step) {
    return firstWhere(this.stops.length, (index) => this.stops[index] >= step);
  }

  /** The latest first. */
  recentStops(most) {
    const end = this.stopsBefore(replay.step);
    return this.stops.slice(Math.max(0, end - most), end).reverse();
  }

  get hasNext() {
    return this.stops.at(-1) > replay.step;
  }

  get isPlaying() {
    return this.frame !== undefined;
  }

  /** The step that is `by` stops away. Before the first is the start. */
  stopAway(by) {
    if (by < 0) return this.stops[this.stopsBefore(replay.step) + by] ?? 0;
    return this.hasNext ? (this.stops[this.stopsBefore(replay.step + 1) + by - 1] ?? this.stops.at(-1)) : replay.step;
  }

  /** Whoever moves by hand has taken over from playing. */
  jump(step, slides = false) {
    this.pause();
    showStep(step, slides);
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = undefined;
    drawControls();
  }

  play() {
    if (this.stops.length === 0) return;
    if (!this.hasNext) showStep(0);
    let [owed, last] = [1, undefined];
    const advance = (now) => {
      // A hidden tab gets no frames, and should not make up for them.
      if (!this.isHeld) owed += (Math.min(now - (last ?? now), 250) / 1000) * this.speed;
      last = now;
      if (owed >= 1) showStep(this.stopAway(Math.floor(owed)), this.speed <= 2);
      owed %= 1;
      if (this.hasNext) this.frame = requestAnimationFrame(advance);
      else this.pause();
    };
    this.frame = requestAnimationFrame(advance);
    drawControls();
  }
}
