// Draws one step: its sentences, the Ps, the Ms, the parked goroutines and the PollDesc.
//
// Text reaches the document only as text nodes, so a goroutine's name cannot become markup.

const byId = (id) => document.getElementById(id);
/** Neighbouring ids get hues that are far apart. */
const colourOf = (g) => `hsl(${(g * 137.5 + 70) % 360} 62% 83%)`;
/** Of more Ms than this, those at rest are only counted. */
const MOST_MS = 24;
const RESTING = ["sleeping", "polling", "locked"];
const RECENT_EVENTS = 8;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const faint = (text) => element("span", "faint", text);

class Board {
  constructor(replay) {
    this.replay = replay;
    this.event = {};
  }

  /** `recent` are the steps to list as history. With `slides`, goroutines are seen to move. */
  draw({ followed, recent, slides }) {
    const chips = () => [...document.querySelectorAll("#processors .g, #threads .g, #waiting .g")];
    const key = (chip) => chip.dataset.g + Boolean(chip.closest(".runner"));
    const before = new Map(slides ? chips().map((chip) => [key(chip), chip.getBoundingClientRect()]) : []);

    this.followed = followed;
    this.state = this.replay.state;
    this.event = this.replay.event ?? {};
    this.drawStory(recent);
    this.drawPs();
    this.drawMs();
    this.drawParked();
    this.drawPollDesc();
    for (const list of document.querySelectorAll("main .scrolls")) {
      reveal(list, list.querySelector(".lit") ?? list.querySelector(".acts"));
    }
    for (const chip of chips()) slide(chip, before.get(key(chip)));
  }

  chip(g, { named = true, marks = false } = {}) {
    const { name, site } = this.replay.spawns.get(g) ?? {};
    const chip = element("span", "g", `G${g}`);
    if (named && name) chip.append(element("bdi", "", name));
    chip.classList.toggle("followed", g === this.followed);
    chip.classList.toggle("subject", marks && g === this.event.g);
    chip.title = [`G${g}`, name, site && `started at ${site}`].filter(Boolean).join("\n");
    chip.style.background = colourOf(g);
    chip.dataset.g = g;
    return chip;
  }

  /** A sentence, with a chip for each goroutine in it. */
  prose(text) {
    return text.split(/\bG(\d+)\b/).map((part, index) => (index % 2 ? this.chip(Number(part)) : part));
  }

  drawStory(recent) {
    const [what, why] = sentences(this.replay.event);
    byId("what").replaceChildren(...this.prose(what));
    byId("why").replaceChildren(...this.prose(why));
    if (this.event.site) byId("why").append(" It was started at ", element("bdi", "", this.event.site), ".");
    const line = (step) => {
      const made = element("div", "", element("small", "", number(step)), ...this.prose(sentences(events[step - 1])[0]));
      made.dataset.step = step;
      return made;
    };
    byId("recent").replaceChildren(...recent.map(line));
    byId("history").hidden = recent.length === 0;
  }

  /** Whether the event put a goroutine in `place`, or took one from it. */
  touches(place) {
    const { kind, g, from, from_p } = this.event;
    if (kind === "timer_set" || kind === "poll_desc") return false;
    return this.state.places.get(g) === place || (from !== undefined && queuePlace(from, from_p) === place);
  }

  /** The goroutines in a place, in a box that is `room` characters wide. */
  well(place, room) {
    const gs = this.state.at(place);
    const well = element("div", this.touches(place) ? "well lit" : "well");
    well.dataset.place = place;
    const front = [];
    for (const g of gs) if (front.push(g) > room / 4) break;

    // Names go first when room is short, and then the back of the line, but for those of interest.
    const idWidth = (g) => `G${g}`.length + 2.2;
    const fullWidth = (g) => idWidth(g) + Math.min(10, this.replay.spawns.get(g)?.name?.length ?? 0);
    const fits = (list, width, spare) => list.reduce((sum, g) => sum + width(g), spare) <= room;
    if (gs.size <= 1 || (front.length === gs.size && fits(front, idWidth, 0))) {
      const named = gs.size === 1 || fits(front, fullWidth, 0);
      well.append(...front.map((g) => this.chip(g, { named, marks: true })));
      return well;
    }
    const wanted = [...new Set([this.followed, this.event.g])].filter((g) => gs.has(g));
    const beyond = () => wanted.filter((g) => !front.includes(g));
    while (front.length > 1 && !fits([...front, ...beyond()], idWidth, 9)) front.pop();
    const chip = (g) => this.chip(g, { named: false, marks: true });
    const rest = gs.size - front.length - beyond().length;
    well.append(...front.map(chip), rest ? faint(`${number(rest)} more`) : "", ...beyond().map(chip));
    return well;
  }

  /** How many characters fit in what is left of `id`'s width after `taken` rem. */
  room(id, taken) {
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    return (byId(id).clientWidth / rem - taken) / 0.62;
  }

  drawPs() {
    const { state, event } = this;
    const room = this.room("ps", 27.2);
    const row = (_, p) => {
      const holder = state.holders.get(p);
      const changesHands = event.p === p && ["acquire_p", "release_p", "retake", "handoff"].includes(event.kind);
      const isAbout = event.p === p && ["timer_set", "timers_fire", "ask_to_yield"].includes(event.kind);
      const running = this.well(`running:${holder}`, 14);
      if (state.ms.has(holder) && !running.hasChildNodes()) running.append(faint("the scheduler"));
      return element(
        "div",
        holder === actorOf(event) ? "p-row acts" : "p-row",
        element("b", isAbout ? "lit" : "", `P${p}`),
        element("span", changesHands ? "holder lit" : "holder", holder ?? faint("idle")),
        running,
        this.well(`runnext:${p}`, 14),
        this.well(`local:${p}`, room),
      );
    };
    byId("ps").replaceChildren(...Array.from({ length: trace.procs }, row));
    byId("global").replaceChildren(element("b", "", "Global queue"), this.well("global", this.room("ps", 8)));
    if (state.at("backlog").size > 0) byId("global").append(element("b", "", "Backlog"), this.well("backlog", this.room("ps", 8)));
  }

  /** What `actor` has taken from one place, and not yet put in the next. */
  inHands(actor) {
    const gs = this.state.at(`hands:${actor}`);
    if (gs.size === 0) return;
    const g = gs.has(this.event.g) ? this.event.g : this.state.firstAt(`hands:${actor}`);
    return [faint("has in hand"), this.chip(g, { marks: true }), gs.size > 1 ? faint(`+${number(gs.size - 1)}`) : ""];
  }

  drawMs() {
    const { state, event } = this;
    const involved = [actorOf(event), `M${event.m}`];
    const fill = (card, actor, title, status, detail) => {
      card.classList.toggle("lit", involved.includes(actor));
      const lines = [[element("b", "", title), status], this.inHands(actor) ?? detail];
      card.replaceChildren(...lines.map((line) => element("div", "", ...line)));
      return card;
    };
    const mCard = (m) => {
      const [g, p, status] = [state.firstAt(`running:${m}`), state.pOf(m), state.ms.get(m)];
      const withP = p === undefined ? "without a P" : `on P${p}`;
      const card = element("div", RESTING.includes(status) ? "card resting" : "card");
      if (g === undefined && p === undefined) return fill(card, m, m, status === "working" ? withP : status, []);
      if (g === undefined) return fill(card, m, m, `${status === "spinning" ? status : "scheduling"} ${withP}`, []);
      const runner = element("div", "runner", faint("runs"), " ", this.chip(g));
      return fill(card, m, m, state.inSyscall.has(g) ? `syscall ${withP}` : withP, [runner]);
    };

    let ms = [...state.ms.keys()];
    if (ms.length > MOST_MS) {
      const busy = ms.filter((m) => !RESTING.includes(state.ms.get(m))).slice(0, MOST_MS);
      ms = ms.filter((m) => involved.includes(m) || busy.includes(m));
    }
    const cards = ms.map(mCard);
    if (state.ms.size > ms.length) cards.push(element("div", "card resting", `${number(state.ms.size - ms.length)} more`));
    if (event.by === "thread" || state.at("hands:thread").size) {
      cards.push(fill(element("div", "card"), "thread", "Another thread", "", []));
    }
    byId("ms").replaceChildren(...cards);

    const deed = state.lastSysmonEvent;
    const detail = deed ? [faint(`${SYSMON_DEEDS[deed.kind](deed)}`)] : [];
    fill(byId("sysmon"), "sysmon", "sysmon", isSimulation ? "off" : state.sysmonIsAsleep ? "asleep" : "watching", detail);
    byId("sysmon").classList.toggle("resting", state.sysmonIsAsleep);
  }

  drawParked() {
    const room = this.room("parked", 9.5);
    const places = [...this.state.members.keys()].filter((place) => place.startsWith("parked:")).sort();
    const row = (place) => element("div", "", element("span", "", place.slice("parked:".length)), this.well(place, room));
    byId("parked").replaceChildren(...(places.length ? places.map(row) : [faint("No goroutine is parked.")]));
  }

  /** Shows the slot in which the followed goroutine waits, or else the one that changed last. */
  drawPollDesc() {
    const isNow = this.state.lastPollEvent === this.event;
    const last = (!isNow && this.state.waits.get(this.followed)) || this.state.lastPollEvent;
    const desc = this.state.descs.get(last?.desc);
    // A socket is nearly always writable, and that edge should not hide a reader that still waits.
    const hidesReader = !isNow && desc?.rg?.to === "G" && desc.wg?.to !== "G";
    const [slot, other] = last?.slot === "wg" && !hidesReader ? ["wg", "rg"] : ["rg", "wg"];
    const { to, g } = desc?.[slot] ?? {};
    const node = (name) => (name === "thread" ? "G" : name);

    let caption = last ? `${fdName(last)} is closed` : "no descriptor has waited yet";
    if (desc) {
      caption = `${fdName(last)}, ${slot === "rg" ? "read" : "write"} slot (${slot})`;
      if (desc[other]) caption += ` · ${other} holds ${slotValue(desc[other].to, desc[other].g ?? "")}`;
    }
    byId("desc").textContent = caption;
    byId("waiter").textContent = to === "thread" ? to : `G${to === "G" ? (g ?? "") : ""}`;
    for (const shape of document.querySelectorAll("[data-state]")) {
      shape.classList.toggle("current", shape.dataset.state === node(to));
      shape.classList.toggle("lit", isNow && shape.dataset.state === node(to));
    }
    for (const arrow of document.querySelectorAll("[data-edge]")) {
      arrow.classList.toggle("lit", isNow && arrow.dataset.edge === `${node(last.from)} ${node(last.to)}`);
    }
  }
}

/** Scrolls `list`, and not the page, until `item` can be seen. */
function reveal(list, item) {
  if (!item) return;
  const bottom = item.offsetTop + item.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, bottom), item.offsetTop);
}

/** Shows `chip` coming from where it was. A copy makes the trip, since lists clip what is outside them. */
function slide(chip, from) {
  if (!from) return;
  const to = chip.getBoundingClientRect();
  if (Math.abs(from.x - to.x) + Math.abs(from.y - to.y) < 2) return;
  const copy = chip.cloneNode(true);
  copy.classList.add("sliding");
  document.body.append(copy);
  const at = ({ x, y }) => ({ left: `${x}px`, top: `${y}px` });
  copy.animate([at(from), at(to)], { duration: 280, easing: "ease-in-out" }).onfinish = () => copy.remove();
  chip.animate({ opacity: [0, 0] }, 280);
}
