// Draws a card for sysmon, and for each M.

/** Of more Ms than this, those that hold no P and have no part in the event are shown only on request. */
const MOST_MS = 24;
const RESTING = ["sleeping", "polling", "locked"];

const takesPart = (actor) => replay.event !== undefined && [actorOf(replay.event), `M${replay.event.m}`].includes(actor);

const goroutinesLine = (label, place) => element("div", "detail", faint(label), wells.make(place));

/** What `actor` has taken from one place, and not yet put in the next, is shown instead of `detail`. */
function card(actor, status, detail = "") {
  const heading = element("div", "", element("b", "", actor === "thread" ? "Another thread" : actor), " ", status);
  const hands = `hands:${actor}`;
  const made = element("div", "card", heading, replay.state.at(hands).size > 0 ? goroutinesLine("in hand", hands) : detail);
  made.dataset.actor = actor;
  return litIf(takesPart(actor), made);
}

function mCard(m) {
  const { state } = replay;
  const [g, p, status] = [state.runningOn(m), state.pOf(m), state.ms.get(m)];
  const withP = p === undefined ? "without a P" : `on P${p}`;
  if (g !== undefined) return card(m, withP, goroutinesLine(state.inSyscall.has(g) ? "syscall" : "runs", `running:${m}`));
  if (p !== undefined && status === "spinning") return card(m, `spinning ${withP}`);
  if (p !== undefined) return card(m, withP, faint("in the scheduler"));
  const made = card(m, status === "working" ? withP : status);
  made.classList.toggle("resting", RESTING.includes(status));
  return made;
}

function sysmonCard() {
  const { lastSysmonEvent: deed, sysmonIsAsleep } = replay.state;
  const status = isSimulation ? "off" : sysmonIsAsleep ? "asleep" : "watching";
  const made = card("sysmon", status, deed ? faint(SYSMON_DEEDS[deed.kind](deed)) : "");
  made.classList.toggle("resting", sysmonIsAsleep);
  return made;
}

function drawThreads() {
  const { state } = replay;
  const ms = [...state.ms.keys()];
  const showsAll = wells.opened.has("threads");
  const shown = ms.filter((m, index) => showsAll || index < MOST_MS || takesPart(m) || state.pOf(m) !== undefined);
  const cards = [sysmonCard(), ...shown.map(mCard)];
  if (takesPart("thread") || state.at("hands:thread").size > 0) cards.push(card("thread", ""));
  if (shown.length < ms.length) cards.push(button(`${number(ms.length - shown.length)} more`, { place: "threads", open: 0 }));
  else if (showsAll) cards.push(button("Fewer", { place: "threads", close: "" }));
  byId("ms").replaceChildren(...cards);
}
