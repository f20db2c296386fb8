// The scheduler's state, rebuilt from the events. Step N is the state after N events.

const trace = JSON.parse(document.getElementById("trace").textContent);
const events = trace.events;
const isSimulation = trace.seed !== null;

/** "M2", "sysmon" or "thread". */
const actorOf = (event) => (event.by === "M" ? `M${event.by_m}` : event.by);
const queuePlace = (queue, p) => (p === undefined ? queue : `${queue}:${p}`);
const NOBODY = new Set();

/** Values in these maps are replaced and never changed, so that a copy can share them. */
class State {
  constructor(from) {
    // A place is "global", "backlog", "runnext:P", "local:P", "parked:REASON", "running:ACTOR" or "hands:ACTOR".
    this.places = new Map(from?.places);
    this.members = new Map([...(from?.members ?? [])].map(([place, gs]) => [place, new Set(gs)]));
    this.holders = new Map(from?.holders);
    this.ms = new Map(from?.ms);
    this.inSyscall = new Set(from?.inSyscall);
    this.descs = new Map(from?.descs);
    /** For each goroutine that is in a PollDesc, the event that put it there. */
    this.waits = new Map(from?.waits);
    this.lastPollEvent = from?.lastPollEvent;
    this.lastSysmonEvent = from?.lastSysmonEvent;
    this.sysmonIsAsleep = from?.sysmonIsAsleep ?? isSimulation;
  }

  /** The goroutines in a place, in the order in which they came. */
  at(place) {
    return this.members.get(place) ?? NOBODY;
  }

  firstAt(place) {
    return this.at(place).values().next().value;
  }

  pOf(actor) {
    for (const [p, holder] of this.holders) if (holder === actor) return p;
  }

  /** The goroutine whose stack `actor` is on. */
  runningOn(actor) {
    return this.firstAt(`running:${actor}`);
  }

  /** With no `place`, the goroutine is gone. */
  move(g, place) {
    const from = this.places.get(g);
    if (this.at(from).delete(g) && this.at(from).size === 0) this.members.delete(from);
    if (place === undefined) return void this.places.delete(g);
    this.places.set(g, place);
    this.members.set(place, (this.members.get(place) ?? new Set()).add(g));
  }

  /** It never asks where something came from, so it also serves for the summary of dropped events. */
  apply(event) {
    const { g, p } = event;
    const actor = actorOf(event);
    if (event.by === "M" && !this.ms.has(actor)) this.ms.set(actor, "awake");
    if (event.by === "sysmon" && event.kind in SYSMON_DEEDS) this.lastSysmonEvent = event;
    switch (event.kind) {
      case "spawn":
      case "ready":
      case "pick":
      case "park_refused":
      case "yield":
        return this.move(g, `hands:${actor}`);
      case "enqueue": {
        const place = queuePlace(event.queue, p);
        if (event.queue === "runnext" && this.at(place).size) this.move(this.firstAt(place), `hands:${actor}`);
        return this.move(g, place);
      }
      case "run":
        this.ms.set(actor, "working");
        return this.move(g, `running:${actor}`);
      case "park":
        return this.move(g, `parked:${event.reason}`);
      case "no_stack":
        return this.move(g, "parked:no stack");
      case "exit":
        return this.move(g);
      case "syscall_enter":
        return this.inSyscall.add(g);
      case "syscall_exit":
        return this.inSyscall.delete(g);
      case "acquire_p":
        this.ms.set(actor, "awake");
        return this.holders.set(p, actor);
      case "retake":
        return this.holders.set(p, actor);
      case "handoff":
        // A locked goroutine goes with the P.
        if (event.m !== undefined) [...this.at(`hands:${actor}`)].forEach((held) => this.move(held, `hands:M${event.m}`));
        return;
      case "release_p":
        if (event.by === "M") this.ms.set(actor, "awake");
        return this.holders.delete(p);
      case "netpoll":
        return event.blocked && this.ms.set(actor, "awake");
      case "wake_m":
        return this.ms.get(`M${event.m}`) === "sleeping" && this.ms.set(`M${event.m}`, "waking");
      case "m_state":
        return this.ms.set(actor, event.state);
      case "new_m":
        return this.ms.has(`M${event.m}`) || this.ms.set(`M${event.m}`, "starting");
      case "sysmon":
        return (this.sysmonIsAsleep = event.asleep);
      case "poll_open":
        this.lastPollEvent = event;
        return this.descs.set(event.desc, { fd: event.fd, rg: { to: event.rg }, wg: { to: event.wg } });
      case "poll_desc":
        if (event.to === "G") this.waits.set(g, event);
        else this.waits.delete(g);
        this.lastPollEvent = event;
        return this.descs.set(event.desc, { ...this.descs.get(event.desc), [event.slot]: event });
      case "poll_close":
        this.lastPollEvent = event;
        return this.descs.delete(event.desc);
    }
  }
}

/** What sysmon's card says of the last thing that it did. */
const SYSMON_DEEDS = {
  retake: (event) => `took P${event.p} from M${event.m}`,
  ask_to_yield: (event) => `asked M${event.m} to yield`,
  netpoll: () => "polled the network",
  new_m: (event) => `started M${event.m}`,
};
