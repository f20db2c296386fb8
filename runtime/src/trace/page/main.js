// Makes the parts of the page, and draws them in order. The other scripts only define things, and share these names.

const lanes = new Lanes();
const replay = new Replay((state, step, event) => lanes.record(state, step, event));
const player = new Player();
const viewport = new Viewport();
const timeline = new Timeline();
const wells = new Wells();
const prefersStillness = matchMedia("(prefers-reduced-motion: reduce)");

function draw() {
  drawControls();
  drawSearch();
  drawStory();
  drawQueues();
  drawThreads();
  drawPollDesc();
  wells.fill();
  drawViewport();
}

/** All that a zoom or a pan changes. */
function drawViewport() {
  timeline.draw();
  updateAddress();
}

/** With `slides`, goroutines are seen to move. */
function showStep(step, slides = false) {
  replay.seek(step);
  viewport.reveal(replay.step);
  const redraw = () => {
    draw();
    revealActor();
  };
  if (slides && !prefersStillness.matches) withSlides(redraw);
  else redraw();
}

/** Scrolls each list that is longer than its room to what the event touched, unless the reader has opened a part of it. */
function revealActor() {
  for (const list of [byId("ps"), byId("ms")]) {
    const item = list.querySelector(".lit") ?? list.querySelector(".acts");
    if (item && !list.querySelector("[data-close]")) scrollInto(list, item.offsetTop, item.offsetTop + item.offsetHeight);
  }
  timeline.revealActor();
}

/** Fills in what is the same at every step. */
function describeTrace() {
  const facts = [count(trace.procs, "P"), count(replay.spawns.size, "goroutine"), count(events.length, "event")];
  if (isSimulation) facts.push(`a simulation in virtual time, with seed ${trace.seed}`);
  byId("summary").textContent = facts.join(" · ");
  byId("dropped").hidden = trace.dropped === 0;
  byId("dropped").textContent = `The buffer was full: ${count(trace.dropped, "earlier event")} dropped. Builder::trace_events sets its size.`;
  byId("scrub").max = events.length;
  for (const [topic, { label, has }] of Object.entries(TOPICS)) {
    const option = new Option(label, topic);
    option.disabled = topic !== "all" && !events.some(has);
    byId("topic").append(option);
  }

  // The styles make room for the largest numbers in the trace, so that columns hold still from step to step.
  const highestId = [...replay.spawns.keys()].reduce((a, b) => Math.max(a, b), 0);
  document.body.style.setProperty("--id-length", `G${highestId}`.length);
  document.body.style.setProperty("--step-length", number(events.length).length);
  document.body.classList.toggle("many-ps", trace.procs > 4);
}

describeTrace();
listenToControls();
listenToTimeline();
window.onresize = draw;
window.onhashchange = ({ newURL }) => showAddress(newURL);
showAddress(location.href);
