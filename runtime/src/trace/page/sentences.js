// What each event means: one sentence for what happened, and one for why.
//
// No user's text goes into these. A goroutine is "G7" here, and gets its name when it is drawn.

/** The goroutine that did it, or else the thread. */
function who(event) {
  if (event.by_g !== undefined) return `G${event.by_g}`;
  return event.by === "thread" ? "A thread outside the runtime" : actorOf(event);
}

const queueName = (queue, p) => ({ runnext: `P${p}'s runnext`, local: `P${p}'s ring`, global: "the global queue", backlog: "the backlog" })[queue];
const fdName = (event) => (event.fd === undefined ? "a descriptor" : `fd ${event.fd}`);

const WAITS_FOR = {
  sleep: "for its timer",
  join: "for another goroutine to end",
  "chan receive": "to receive from a channel",
  "chan send": "to send on a channel",
  select: "for one of the channels of a select",
  "sync.WaitGroup.Wait": "for a WaitGroup to reach zero",
  "sync.Mutex.Lock": "for a mutex",
  "sync.RwLock": "for a read-write lock",
  "sync.Condvar.Wait": "on a condition variable",
  "sync.Once": "for another caller of a Once",
  semacquire: "for a semaphore",
  future: "for a future's waker",
  "IO wait": "for a descriptor to be ready",
  "file IO": "for io_uring to finish a call on a file",
  "IO turn": "for its turn at a descriptor",
  close: "for the calls on a closing descriptor to return",
};

function whyEnqueued(event) {
  const { queue, why, ahead } = event;
  const withoutP = "Only the holder of a P may add to its queues. The global queue is open to anyone.";
  if (why !== "overflow" && event.previous?.why === "overflow") {
    return "It was bound for the ring, which was full, so it follows the half that overflowed.";
  }
  const itsTurn = ahead ? `waits behind ${count(ahead, "other")}` : "is first in line, since nothing else waits there";
  switch (why) {
    case "spawn":
      if (queue === "runnext") return "A new goroutine goes ahead of the ring, since its parent often waits for it next.";
      return queue === "global" ? `Whoever started it has no P to use. ${withoutP}` : `It is new, and ${itsTurn}.`;
    case "woken":
      if (queue === "runnext") return "It goes ahead of the ring, to run while what its waker left for it is still in this processor's cache.";
      return queue === "global" ? `Its waker has no P to use. ${withoutP}` : `It has been woken, and ${itsTurn}.`;
    case "netpoll":
      if (queue === "global") return "Whoever polled has no P, or is sharing what it found with the Ps that are idle.";
      if (queue === "runnext") return "The queues have stalled, so the first that a poll wakes goes ahead of the ring.";
      return "The M that polled keeps it, for its own P to run.";
    case "timer":
      if (queue === "runnext") return "The first that a timer wakes goes ahead of the ring, on the P whose M ran the timer.";
      return "It goes to the P whose M ran the timer, which need not be the P that it was set on.";
    case "yield":
      if (queue === "global") return "It yielded, and either its M has no P or the global queue is at least as long as the ring.";
      return `It yielded, and ${itsTurn}.`;
    case "park_refused":
      return "It need not wait after all, but its time slice is over or its M has no P, so it cannot run on at once.";
    case "displaced":
      return "runnext holds one goroutine, and a newer one has taken its place.";
    case "slice_over":
      return "Goroutines that run from runnext share one time slice. That is used up, so the ring gets its turn.";
    case "overflow":
      return "The ring's 256 slots are full, so the older half goes where any P can take them.";
    case "batch":
      if (isSimulation) return "A simulation gathers all that can run in the ring, and then draws from that.";
      return "A P that turns to the global queue takes its share, so that it need not come back for each one.";
    case "stolen":
      if (event.previous?.source === "stolen" || event.previous?.why === "stolen") return "A thief takes the older half of a ring, so that it need not come back soon.";
      return `P${event.p} takes over some of P${event.from_p}'s work, which would otherwise wait.`;
    case "congestion":
      if (queue === "global") return "The queues are moving again, so the backlog is no longer needed.";
      return "The queues have stalled behind goroutines that compute or block, and this may be one. Those that have just woken go first.";
    case "stack":
      return "There was no stack for it before, and now there may be.";
  }
}

function whyPicked({ source, from, from_p, p }) {
  switch (source) {
    case "runnext":
      return "runnext comes before the ring. Its goroutine inherits what is left of the time slice.";
    case "local":
      return "With nothing in runnext, the goroutine that has waited longest in the ring is next.";
    case "global_tick":
      return "Every 61st pick looks there first, or Ps that always have work of their own would starve it.";
    case "global":
      return `P${p} has nothing of its own to run, and the global queue comes before the network and stealing.`;
    case "netpoll":
      return `P${p} had nothing to run until a poll of the network readied this goroutine.`;
    case "timer":
      return `P${p} had nothing to run until a timer came due.`;
    case "stolen":
      if (from === "runnext") return `runnext is a thief's last resort: P${from_p} was given a moment to run it, and did not.`;
      return `P${p} had nothing to run, in its own queues or the global one, so it turned to the other Ps.`;
    case "backlog":
      return "The backlog is served when nothing has just woken, and first for a quarter of the time.";
    case "seed":
      return "A simulation draws the next goroutine from its seed, so that other seeds try other orders.";
  }
}

function whyTransition(event) {
  const { from, to, cause } = event;
  const waiter = event.g === undefined ? "the waiter" : `G${event.g}`;
  const isParked = from === "G" || from === "thread";
  const interrupt = { timer: "The deadline has passed", set_deadline: "The deadline has changed", close: "The descriptor is closing" };
  switch (cause) {
    case "prepare":
      if (to === "pdWait") return "There is nothing to do but wait. pdWait announces that, so that a close or a deadline cannot slip by before the park.";
      return "It consumes the edge that was kept here, and will try its system call.";
    case "commit":
      if (to === "thread") return "This waiter cannot park, so its thread blocks until the slot changes.";
      return `Only now that ${waiter} is off its stack does the scheduler store it where a waker can find it.`;
    case "edge": {
      const news = `The kernel says that it can be ${event.slot === "rg" ? "read" : "written"}`;
      if (isParked) return `${news}. Whoever takes ${waiter} out of the slot must wake it.`;
      if (from === "pdWait") return `${news}, just before the waiter has parked. Its commit will fail, and it will run on.`;
      return `${news}. Nobody is waiting, so the edge is kept for the next wait.`;
    }
    case "reset":
      return "An old edge can be forgotten, since the system call that comes next sees whatever it announced.";
    case "withdraw":
      return "After announcing its wait, the waiter found the descriptor closing or its deadline passed.";
    default:
      return `${interrupt[cause]}, ${isParked ? `so ${waiter} is taken out and woken to see that` : "so the waiter's commit will fail, and it will look again"}.`;
  }
}

const WHY_RETAKEN = {
  syscall: "The thread was in the same blocking call at two of sysmon's looks. The call goes on, and the P is free to run others.",
  asleep: "The thread is asleep in the kernel, outside blocking(). Its goroutine keeps it, and the P is free to run others.",
  computing: "The goroutine there computes, and makes no call that could yield. It keeps the thread, and the P is free to run others.",
  shutdown: "The runtime has been dropped. sysmon collects every P, so that nothing more can be resumed.",
};

function whyYielded({ asked }) {
  if (!asked) return "It stays runnable, and gives any other goroutine that is ready a chance to run.";
  if (isSimulation) return "A simulation may switch goroutines at any call that can park, and this time it did.";
  return "It was asked to, or has lost its P, and has now reached a call that can park.";
}

function whyHandedOff({ by, by_g, m }) {
  if (m !== undefined) return "The goroutine that it picked is locked to that thread, and can run on no other.";
  const next = "The P's queues and timers may need a thread, so another is sought.";
  if (by === "sysmon") return `sysmon runs no goroutines itself. ${next}`;
  return `${by_g === undefined ? "This thread must wait for the goroutine that is locked to it" : "It cannot park here, and is about to block its thread"}. ${next}`;
}

function whyReleased({ by, previous }) {
  if (by === "sysmon") return "Any M may acquire it from there, with the goroutines in its queues.";
  if (previous?.kind === "handoff") return "That completes the hand-off, and leaves the P for another M.";
  return "It has found nothing that it may run. An M never waits with a P, which another could use.";
}

/** "pdNil", or the goroutine that is in the slot. */
const slotValue = (state, g) => (state === "G" ? `G${g}` : state === "thread" ? "a blocked thread" : state);

const M_STATES = {
  spinning: ["starts spinning", "It looks for work, in the other Ps' queues too. While it does, new work need not wake another thread."],
  working: ["gets to work", "It has a goroutine to run, so it no longer searches or waits."],
  polling: ["blocks in the poller", "There is nothing to run. One idle M waits in the kernel's poller, for the network or the next timer."],
  sleeping: ["goes to sleep", "It has no P and nothing to run. It costs no processor time until it is woken."],
  locked: ["sleeps until its own goroutine can run", "That goroutine is locked to this thread, which may run no other."],
};

/** For each kind of event, a function from it to [what, why]. */
const SENTENCES = {
  spawn: (e) => [`${who(e)} starts G${e.g}.`, "It is only a record so far, and gets a stack when it first runs."],
  ready: (e) => {
    const next = "It is runnable again, and needs a place in a queue.";
    if (e.why === "netpoll") return [`${who(e)} wakes G${e.g}, whose descriptor is ready.`, next];
    if (e.why === "timer") return [`${who(e)} wakes G${e.g}, whose timer is due.`, next];
    return [`${who(e)} wakes G${e.g}.`, `Its wait is over. ${next}`];
  },
  enqueue: (e) => {
    const to = queueName(e.queue, e.p);
    if (e.from) return [`G${e.g} ${e.why === "stolen" ? "is stolen" : "moves"} from ${queueName(e.from, e.from_p)} to ${to}.`, whyEnqueued(e)];
    return [`G${e.g} goes ${e.queue === "runnext" || !e.ahead ? "into" : "to the back of"} ${to}.`, whyEnqueued(e)];
  },
  pick: (e) => {
    const verb = e.from_p !== undefined && e.from_p !== e.p ? "steals" : "takes";
    return [`${who(e)} ${verb} G${e.g} from ${queueName(e.from, e.from_p)}.`, whyPicked(e)];
  },
  no_stack: (e) => [`G${e.g} cannot start, for want of a stack.`, "It waits in no queue until there may be one."],
  run: (e) => [`${actorOf(e)} runs G${e.g} on P${e.p}.`, "The thread switches from the scheduler's stack to the goroutine's. The kernel takes no part in that."],
  park: (e) => [
    `G${e.g} parks, waiting ${WAITS_FOR[e.reason] ?? `(${e.reason})`}.`,
    `Only the goroutine waits. ${actorOf(e)} is back in the scheduler, which leaves it where its waker will look.`,
  ],
  park_refused: (e) => [`G${e.g} need not wait after all.`, "Its wait ended while it was switching out. The commit saw that, so the wake-up is not lost."],
  yield: (e) => [`G${e.g} yields.`, whyYielded(e)],
  exit: (e) => [`G${e.g} ends.`, "Its function is over. Its record and its stack are kept for another goroutine."],

  syscall_enter: (e) => [`G${e.g} enters a call that may block its thread.`, `${actorOf(e)} does not give up a P for that: most calls are short, and sysmon takes the P from one that is not.`],
  syscall_exit: (e) => [`G${e.g} returns from its blocking call.`, `If ${actorOf(e)} still has its P, it runs straight on. If not, it must get one first.`],
  ask_to_yield: (e) => [`${who(e)} asks ${e.g === undefined ? `M${e.m}` : `G${e.g}`}, on P${e.p}, to yield.`, `Its time slice is over, a timer is overdue, or the queues have stalled. This only sets a flag, which M${e.m} sees at its next call that may park.`],
  retake: (e) => [`${who(e)} takes P${e.p} away from M${e.m}${e.g === undefined ? "" : `, which is running G${e.g}`}.`, WHY_RETAKEN[e.why]],
  handoff: (e) => [e.m === undefined ? `${who(e)} hands off P${e.p}.` : `${who(e)} hands P${e.p} to M${e.m}.`, whyHandedOff(e)],
  acquire_p: (e) => [`${actorOf(e)} acquires P${e.p}.`, "A thread needs a P to run goroutines. The P's queues and timers come with it."],
  release_p: (e) => [e.by === "sysmon" ? `sysmon puts P${e.p} among the idle Ps.` : `${actorOf(e)} gives up P${e.p}.`, whyReleased(e)],
  m_state: (e) => [`${actorOf(e)} ${M_STATES[e.state][0]}.`, M_STATES[e.state][1]],
  wake_m: (e) => [
    e.m === undefined ? `${who(e)} interrupts the M that is in the poller.` : `${who(e)} wakes M${e.m}.`,
    "There may be work, and a P is idle. The M that is woken wakes the next if it finds more than it can run.",
  ],
  new_m: (e) => [`${who(e)} starts a new thread, M${e.m}.`, "An idle P needs an M, and there is none at rest to wake."],
  sysmon: (e) =>
    e.asleep
      ? ["sysmon goes to sleep.", "No P is busy, so there is nothing to watch."]
      : ["sysmon wakes.", "While any P is busy, it looks at each now and then, for a goroutine that holds on to its P too long."],

  netpoll: (e) => {
    const found = e.ready ? `finds ${count(e.ready, "waiter")} to wake` : "finds nobody to wake";
    if (e.blocked) return [`${who(e)} returns from the poller, and ${found}.`, "It waits there until a descriptor has an edge, a timer is due or it is needed for other work."];
    const why = e.by === "sysmon" ? "No M has polled for 10 ms, or the queues have stalled. Sockets must not wait for ever on busy Ps." : "No M is blocked in the poller, so Ps look for themselves, without blocking.";
    return [`${who(e)} polls the network, and ${found}.`, why];
  },
  poll_open: (e) => [`${who(e)} registers ${fdName(e)} with the poller.`, "That is done once, at its first wait: edge-triggered, for both reading (the slot rg) and writing (wg)."],
  poll_desc: (e) => [`${who(e)} changes the ${e.slot === "rg" ? "read" : "write"} slot of ${fdName(e)} from ${slotValue(e.from, e.g)} to ${slotValue(e.to, e.g)}.`, whyTransition(e)],
  poll_close: (e) => [`${who(e)} closes ${fdName(e)}.`, "Its PollDesc is kept for another descriptor, under a new tag, so that a late edge is ignored."],

  timer_set: (e) => [
    `A timer is set on P${e.p}, to ${e.g === undefined ? "start a goroutine" : `wake G${e.g}`} in ${duration(e.after)}.`,
    "No thread is set aside for it. Ms check the timers as they look for work, and the one in the poller wakes in time.",
  ],
  timers_fire: (e) => [`${who(e)} finds ${count(e.count, "timer")} due on P${e.p}.`, "Timers are run by an M that is looking for work. What they wake or start comes next."],
  clock_jump: (e) => [`The clock jumps ${duration(e.ns)} ahead.`, "Nothing in the simulation can run, so virtual time goes straight to the next timer."],
  network: (e) => [`On the virtual network: ${e.text}`, "The seed decides each delay and each fault."],
};

function sentences(event) {
  if (event) return SENTENCES[event.kind](event);
  if (events.length === 0) return ["This trace has no events.", "The runtime did nothing before the file was written."];
  const start = trace.dropped ? "This is how things stood after the events that were dropped." : "Nothing has happened yet.";
  return [start, "Press Next to see the scheduler's decisions one at a time. Orange marks what each one touched. Click a goroutine to follow it."];
}

/** Splits a sentence into text, at even indexes, and the ids of the goroutines that it names, at odd ones. */
const splitAtGoroutines = (text) => text.split(/\bG(\d+)\b/).map((part, index) => (index % 2 ? Number(part) : part));

/** Whether the sentence for what happened names goroutine `g`. */
const isAbout = (event, g) => (event.g === g || event.by_g === g) && splitAtGoroutines(sentences(event)[0]).includes(g);
