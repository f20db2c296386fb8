// The buttons, menus and keys: what they show, and what they do.

function drawControls() {
  const { step, event } = replay;
  const { topic, followed, stops, isPlaying } = player;
  for (const [id, value] of Object.entries({ topic, axis: viewport.axis, speed: String(player.speed) })) {
    // Setting it needlessly would disturb a menu that is open during play.
    if (byId(id).value !== value) byId(id).value = value;
  }
  byId("scrub").value = step;
  byId("step").textContent = `step ${number(step)} of ${number(events.length)}`;
  byId("time").textContent = event ? `at ${duration(event.t, 6)}` : "";
  byId("first").disabled = byId("back").disabled = step === 0;
  byId("next").disabled = !player.hasNext;
  byId("play").disabled = stops.length === 0;
  byId("play").textContent = isPlaying ? "Pause" : "Play";
  byId("story").ariaLive = isPlaying ? "off" : "polite";

  byId("no-stops").hidden = stops.length > 0 || events.length === 0;
  if (byId("no-stops").hidden) return;
  const which = [topic !== "all" && `is among “${TOPICS[topic].label}”`, followed !== undefined && `names G${followed}`];
  const remedy = button("Stop at every event", { widen: "" });
  byId("no-stops").replaceChildren(`Nothing to stop at: no event ${which.filter(Boolean).join(" and ")}. `, remedy);
}

/** Drops the topic, and the followed goroutine too if that is not enough. */
function widenFilter() {
  player.filter("all", player.followed);
  if (player.stops.length === 0) player.filter("all", undefined);
  draw();
}

/** About the step if that is in view, and else about the middle. */
function zoom(factor) {
  const share = viewport.shareOf(replay.step);
  viewport.zoom(factor, share >= 0 && share <= 1 ? share : 0.5);
  drawViewport();
}

function zoomOutFully() {
  viewport.showSteps(0, events.length);
  drawViewport();
}

/** By the id of the button. */
const ACTIONS = {
  first: () => player.jump(0),
  back: () => player.jump(player.stopAway(-1), true),
  next: () => player.jump(player.stopAway(1), true),
  play: () => (player.isPlaying ? player.pause() : player.play()),
  unfollow: () => follow(undefined),
  "zoom-in": () => zoom(2),
  "zoom-out": () => zoom(1 / 2),
  "zoom-all": zoomOutFully,
};

const KEYS = {
  Home: ACTIONS.first,
  End: () => player.jump(events.length),
  ArrowLeft: ACTIONS.back,
  ArrowRight: ACTIONS.next,
  // These two are what a presenter's remote control sends.
  PageUp: ACTIONS.back,
  PageDown: ACTIONS.next,
  "Shift ArrowLeft": () => player.jump(replay.step - 1, true),
  "Shift ArrowRight": () => player.jump(replay.step + 1, true),
  " ": ACTIONS.play,
  Escape: ACTIONS.unfollow,
  "+": ACTIONS["zoom-in"],
  "=": ACTIONS["zoom-in"],
  "-": ACTIONS["zoom-out"],
  0: ACTIONS["zoom-all"],
};

function onKey(event) {
  const { key, target } = event;
  const action = (event.shiftKey && KEYS[`Shift ${key}`]) || KEYS[key];
  const isTyping = target === byId("follow") && key !== "Escape";
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  // A menu keeps the focus after it is used, and in some browsers takes a key even if that is prevented.
  if (target.matches("select")) target.blur();
  event.preventDefault();
  action();
}

/** For the parts that are made anew at each step. */
function onClick({ target, detail: clicks }) {
  // The first click of two may have moved something else under the pointer. Pages may be turned quickly, though.
  if (clicks > 1 && !target.matches(".pager [data-open]")) return;
  const { g, step, open, close, widen } = target.closest("button, [data-g], [data-step]")?.dataset ?? {};
  if (g !== undefined) follow(Number(g));
  else if (step !== undefined) player.jump(Number(step));
  else if (widen !== undefined) widenFilter();
  else if (open !== undefined || close !== undefined) openOrClose(target.closest("[data-place]").dataset.place, open);
}

/** Opens `place` at the goroutine with `index`, or with none closes it. */
function openOrClose(place, index) {
  if (index === undefined) wells.opened.delete(place);
  else wells.open(place, Number(index));
  draw();
  // The button that had the focus has been replaced.
  const selector = `[data-place="${CSS.escape(place)}"]`;
  document.querySelector(`${selector} button, button${selector}`)?.focus();
}

function listenToControls() {
  for (const [id, action] of Object.entries(ACTIONS)) byId(id).onclick = action;
  document.onkeydown = onKey;
  document.onclick = onClick;
  document.onpointerdown = ({ target, button }) => (player.isHeld = button === 0 && target.closest("main, #story, #matches") !== null);
  document.onpointerup = document.onpointercancel = () => (player.isHeld = false);

  byId("search").onsubmit = (event) => {
    event.preventDefault();
    if (byId("follow").value.trim()) search(byId("follow").value.trim());
  };
  byId("topic").onchange = ({ target }) => {
    player.filter(target.value, player.followed);
    draw();
  };
  byId("axis").onchange = ({ target }) => {
    viewport.axis = target.value;
    drawViewport();
  };
  byId("speed").onchange = ({ target }) => (player.speed = Number(target.value));
  byId("scrub").oninput = ({ target }) => player.jump(target.valueAsNumber);
}
