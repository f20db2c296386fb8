// Buttons, keys and the address: whatever chooses the step that is shown.

const isOneOf = (...kinds) => (event) => kinds.includes(event.kind);
/** The events at which stepping and playing can be made to stop. */
const TOPICS = {
  all: ["every event", () => true],
  runs: ["runs", isOneOf("run")],
  queues: ["queues", isOneOf("enqueue", "pick")],
  steals: ["steals", (event) => event.why === "stolen" || event.source === "stolen"],
  global: ["the global queue", (event) => event.queue === "global" || event.from === "global"],
  parks: ["parks and wakes", isOneOf("park", "park_refused", "ready")],
  network: ["the network", isOneOf("netpoll", "poll_open", "poll_desc", "poll_close")],
  timers: ["timers", (event) => isOneOf("timer_set", "timers_fire", "clock_jump")(event) || event.why === "timer"],
  retakes: ["syscalls, retakes", isOneOf("syscall_enter", "syscall_exit", "ask_to_yield", "retake", "handoff")],
  threads: ["threads", isOneOf("acquire_p", "release_p", "m_state", "wake_m", "new_m", "sysmon")],
};

const timeline = new Timeline(byId("timeline"));
const replay = new Replay((state, step, event) => timeline.record(state, step, event));
const board = new Board(replay);
const prefersStillness = matchMedia("(prefers-reduced-motion: reduce)");

let followed;
/** The steps at which stepping stops, in order. */
let stops = [];
/** The request for the next frame, while playing. */
let playing;
let addressTimer;

const stopsBefore = (step) => firstWhere(stops.length, (index) => stops[index] >= step);

function show(step, slides = false) {
  replay.seek(Math.min(Math.max(step, 0), events.length));
  const { event } = replay;
  const before = stopsBefore(replay.step);
  const recent = stops.slice(Math.max(0, before - RECENT_EVENTS), before).reverse();
  timeline.draw(replay.step, replay.spawns);
  board.draw({ followed, recent, slides: slides && !prefersStillness.matches });

  byId("scrub").value = replay.step;
  const time = event ? ` · at ${duration(event.t, 6)}` : "";
  byId("position").textContent = `step ${number(replay.step)} of ${number(events.length)}${time}`;
  byId("first").disabled = byId("back").disabled = replay.step === 0;
  byId("next").disabled = stopsBefore(replay.step + 1) === stops.length;
  byId("play").disabled = stops.length === 0;
  // Browsers limit how often the address may change.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 200);
}

/** Moves over `by` stops. Before the first is the start. */
function move(by, slides = true) {
  if (by < 0) return show(stops[stopsBefore(replay.step) + by] ?? 0, slides);
  const last = Math.max(stops.at(-1) ?? 0, replay.step);
  show(stops[stopsBefore(replay.step + 1) + by - 1] ?? last, slides);
}

function pause() {
  cancelAnimationFrame(playing);
  playing = undefined;
  byId("play").textContent = "Play";
  byId("story").ariaLive = "polite";
}

function play() {
  if (stops.length === 0) return;
  if (byId("next").disabled) show(0);
  let [owed, last] = [1, undefined];
  const frame = (now) => {
    const speed = Number(byId("speed").value);
    // A hidden tab gets no frames, and should not make up for them.
    owed += (Math.min(now - (last ?? now), 250) / 1000) * speed;
    last = now;
    if (owed >= 1) move(Math.floor(owed), speed <= 2);
    owed %= 1;
    if (byId("next").disabled) pause();
    else playing = requestAnimationFrame(frame);
  };
  playing = requestAnimationFrame(frame);
  byId("play").textContent = "Pause";
  byId("story").ariaLive = "off";
}

/** Stops only at the chosen topic, and at what goroutine `g` does or has done to it. */
function follow(g) {
  followed = g;
  timeline.follow(g);
  const isOnTopic = TOPICS[byId("topic").value][1];
  const concerns = (event, step) =>
    g === undefined || event.g === g || event.by_g === g || (event.by === "sysmon" && timeline.ranOn(event.p, step - 1) === g);
  stops = [];
  events.forEach((event, index) => isOnTopic(event) && concerns(event, index + 1) && stops.push(index + 1));

  board.followed = g;
  byId("follow").value = "";
  byId("follow").hidden = g !== undefined;
  byId("unfollow").hidden = g === undefined;
  byId("followed").replaceChildren(g === undefined ? "" : board.chip(g));
  show(replay.step);
}

/** By id, by name or by a part of one. */
function findGoroutine(text) {
  const id = Number(/^g?(\d+)$/i.exec(text)?.[1]);
  if (replay.spawns.has(id)) return id;
  const named = [...replay.spawns.values()].filter((spawn) => spawn?.name);
  return (named.find(({ name }) => name === text) ?? named.find(({ name }) => name.includes(text)))?.g;
}

function writeAddress() {
  const fields = new URLSearchParams({ step: replay.step });
  if (followed !== undefined) fields.set("follow", followed);
  if (byId("topic").value !== "all") fields.set("stop", byId("topic").value);
  history.replaceState(null, "", `#${fields}`);
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  byId("topic").value = Object.hasOwn(TOPICS, fields.get("stop")) ? fields.get("stop") : "all";
  replay.seek(Math.min(Math.max(parseInt(fields.get("step")) || 0, 0), events.length));
  follow(fields.get("follow") ? findGoroutine(fields.get("follow")) : undefined);
}

function zoom(factor) {
  timeline.zoom(factor, replay.step);
  show(replay.step);
}

/** Whoever moves by hand has taken over from playing. */
const byHand = (action) => (event) => (pause(), action(event));
const ACTIONS = {
  first: byHand(() => show(0)),
  back: byHand(() => move(-1)),
  next: byHand(() => move(1)),
  play: () => (playing === undefined ? play() : pause()),
  unfollow: () => follow(undefined),
  "zoom-in": () => zoom(2),
  "zoom-out": () => zoom(1 / 2),
  "zoom-all": () => zoom(0),
};
const KEYS = {
  Home: ACTIONS.first,
  End: byHand(() => show(events.length)),
  ArrowLeft: ACTIONS.back,
  ArrowRight: ACTIONS.next,
  // These two are what a presenter's remote control sends.
  PageUp: ACTIONS.back,
  PageDown: ACTIONS.next,
  "Shift ArrowLeft": byHand(() => show(replay.step - 1, true)),
  "Shift ArrowRight": byHand(() => show(replay.step + 1, true)),
  " ": ACTIONS.play,
  Escape: ACTIONS.unfollow,
  "+": ACTIONS["zoom-in"],
  "=": ACTIONS["zoom-in"],
  "-": ACTIONS["zoom-out"],
  0: ACTIONS["zoom-all"],
};

function listen() {
  for (const [id, action] of Object.entries(ACTIONS)) byId(id).onclick = action;
  document.onkeydown = (event) => {
    const action = (event.shiftKey && KEYS[`Shift ${event.key}`]) || KEYS[event.key];
    if (!action || event.target === byId("follow") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === " " && event.target.matches("select")) return;
    event.preventDefault();
    action();
  };
  // Not on click: while playing, the chip is replaced before the button comes up.
  document.onpointerdown = ({ target, button }) => {
    const [chip, line] = [target.closest(".g"), target.closest("[data-step]")];
    if (button !== 0) return;
    if (chip) follow(Number(chip.dataset.g) === followed ? undefined : Number(chip.dataset.g));
    else if (line) byHand(show)(Number(line.dataset.step));
  };

  const field = byId("follow");
  field.oninput = () => field.setCustomValidity("");
  field.onkeydown = ({ key }) => {
    if (key !== "Enter" || !field.value.trim()) return;
    const g = findGoroutine(field.value.trim());
    field.setCustomValidity(g === undefined ? "No goroutine in this trace has that id or name." : "");
    if (!field.reportValidity()) return;
    field.blur();
    follow(g);
    if (!replay.state.places.has(g) && stops.length) show(stops[0]);
  };
  byId("topic").onchange = () => follow(followed);
  byId("axis").onchange = () => (timeline.setAxis(byId("axis").value), show(replay.step));
  byId("scrub").oninput = byHand(({ target }) => show(target.valueAsNumber));

  const { canvas } = timeline;
  const scrub = byHand((event) => show(timeline.stepAt(event.offsetX)));
  canvas.onpointerdown = (event) => (canvas.setPointerCapture(event.pointerId), scrub(event));
  canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && scrub(event);
  canvas.onwheel = (event) => {
    // With more lanes than fit, the wheel is needed for scrolling.
    if (canvas.clientHeight > byId("lanes").clientHeight && !event.ctrlKey) return;
    event.preventDefault();
    zoom(1.25 ** -Math.sign(event.deltaY));
  };
  window.onresize = () => show(replay.step);
  window.onhashchange = readAddress;
}

function describeTrace() {
  const facts = [count(trace.procs, "P"), count(replay.spawns.size, "goroutine"), count(events.length, "event")];
  if (isSimulation) facts.push(`a simulation in virtual time, with seed ${trace.seed}`);
  byId("summary").textContent = facts.join(" · ");
  byId("dropped").hidden = trace.dropped === 0;
  byId("dropped").textContent = `The buffer was full: ${count(trace.dropped, "earlier event")} dropped. Builder::trace_events sets its size.`;
  document.body.classList.toggle("crowded", trace.procs > 3);
  byId("scrub").max = events.length;
  for (const [topic, [label, isOnTopic]] of Object.entries(TOPICS)) {
    const option = new Option(label, topic);
    option.disabled = topic !== "all" && !events.some(isOnTopic);
    byId("topic").append(option);
  }
}

describeTrace();
listen();
readAddress();
