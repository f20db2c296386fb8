// The page on traces of real runs: it rebuilds the scheduler's state, and shows it.

import assert from "node:assert/strict";
import { pageTest } from "./browser.js";
import { eventsOf, tour, traced } from "./traces.js";

const SEED = "18446744073709551615";
const dropped = traced(["--workers", "400"], "traceevents=1500");
const simulated = traced(["--seed", SEED]);
// Each worker is spawned, queued, picked and run, and ends: five events at the very least, and 13 as a rule.
const large = traced(["--workers", "20000", "--procs", "8"], "traceevents=100000");

/** The order of an element's classes, and an empty list of them, tell how it got there but do not show. */
const asShown = (markup) => markup.replace(/ class="(.*?)"/g, (_, names) => names && ` class="${names.split(" ").sort()}"`);
const picture = () => ["#position", "#story", "main"].map((part) => document.querySelector(part).innerHTML).join("");

/** Holds the page's state to each event's own account of where things were, as tests/teach/model.rs does. */
function disagreements() {
  const found = [];
  const state = new State(replay.checkpoints[0].state);
  events.forEach((event, index) => {
    const { kind, g, from } = event;
    const [actor, place] = [actorOf(event), state.places.get(g)];
    const require = (holds) => holds || found.push(`step ${index + 1}, a ${kind}: G${g} is at ${place}`);
    if ((kind === "pick" || kind === "enqueue") && from) {
      const queue = queuePlace(from, event.from_p);
      // The backlog is several lines.
      require(event.source === "seed" || queue === "backlog" ? place === queue : state.firstAt(queue) === g);
    } else if (kind === "enqueue" || kind === "run") require(place === `hands:${actor}`);
    else if (["park", "yield", "exit"].includes(kind)) require(place === `running:${actor}`);
    else if (kind === "ready" || kind === "park_refused") require(place?.startsWith("parked:"));
    else if (kind === "poll_desc") require(state.descs.get(event.desc)[event.slot].to === from);
    else if (kind === "acquire_p") require(!state.holders.has(event.p));
    else if (kind === "retake") require(state.holders.get(event.p) === `M${event.m}`);
    if (kind === "run" || kind === "pick") require(state.holders.get(event.p) === actor);
    state.apply(event);

    const isSentence = (text) => /^[A-Za-z].*\.$/.test(text) && !/undefined|NaN|null/.test(text);
    if (!sentences(event).every(isSentence)) found.push(`step ${index + 1} says ${sentences(event)}`);
  });
  return found.slice(0, 5);
}

pageTest("each step forwards has its sentence, and each step back shows the same picture", tour, async (page) => {
  assert.deepEqual(await page.evaluate(disagreements), []);
  const walk = `(by) => {
    const pictures = [(${picture})()];
    while (!byId(by > 0 ? "next" : "back").disabled) pictures.push((player.jump(player.stopAway(by)), (${picture})()));
    return pictures;
  }`;
  const forwards = await page.evaluate(walk, 1);
  assert.equal(forwards.length, eventsOf(tour).length + 1);
  assert.deepEqual((await page.evaluate(walk, -1)).reverse().map(asShown), forwards.map(asShown));
});

pageTest("the board shows what the sentence says", tour, async (page) => {
  const events = eventsOf(tour);
  const goTo = async (fields) => {
    const index = events.findIndex((event) => Object.entries(fields).every(([name, value]) => event[name] === value));
    assert.ok(index >= 0, `the tour has no ${JSON.stringify(fields)}`);
    await page.set("#scrub", index + 1);
    return events[index];
  };

  const queued = await goTo({ kind: "enqueue", queue: "runnext" });
  await page.text(`#ps .lit[data-place="runnext:${queued.p}"] [data-g="${queued.g}"]`);
  assert.match(await page.text("#what"), new RegExp(`^G${queued.g}\\D.* P${queued.p}'s runnext`));
  const global = await goTo({ kind: "enqueue", queue: "global" });
  await page.text(`[data-place="global"] [data-g="${global.g}"]`);
  const parked = await goTo({ kind: "park" });
  await page.text(`[data-place="parked:${parked.reason}"] [data-g="${parked.g}"]`);
  const retaken = await goTo({ kind: "retake" });
  assert.ok((await page.text("#what")).startsWith(`sysmon takes P${retaken.p} away from M${retaken.m}`));
  assert.equal((await page.texts("#ps .holder"))[retaken.p], "sysmon");
  await page.text('.lit[data-actor="sysmon"]');
  await goTo({ kind: "poll_desc", to: "pdWait" });
  await page.text('.lit[data-edge="pdNil pdWait"]');
  await page.text('.current[data-state="pdWait"]');
});

pageTest("a trace whose start was dropped says so, and starts from the state at that point", dropped, async (page) => {
  assert.match(await page.text("#dropped"), /[1-9][\d,]* earlier events dropped/);
  assert.ok(await page.isShown("#dropped"));
  assert.notDeepEqual(await page.texts("main .g"), []);
  assert.deepEqual(await page.evaluate(disagreements), []);
});

pageTest("a simulation shows its exact seed and its virtual time", simulated, async (page) => {
  assert.ok((await page.text("#summary")).endsWith(`seed ${SEED}`));
  assert.ok(!(await page.isShown("#dropped")));
  assert.deepEqual(await page.evaluate(disagreements), []);
  await page.set("#axis", "time");
  await page.set("#scrub", eventsOf(simulated).findIndex((event) => event.kind === "clock_jump") + 1);
  assert.equal(await page.text("#what"), "The clock jumps 1 h ahead.");
});

pageTest("100,000 events on 8 Ps: any step looks the same from either side, and the page stays small", large, async (page) => {
  const last = await page.evaluate(() => events.length);
  assert.ok(last > 90_000, `${last} events`);
  assert.deepEqual(await page.evaluate(disagreements), []);
  for (const step of [1, 33_333, last - 2]) {
    const pictures = [];
    for (const from of [step - 1, last]) {
      await page.evaluate((...steps) => steps.forEach((step) => player.jump(step)), from, step);
      pictures.push(asShown(await page.evaluate(picture)));
    }
    assert.equal(...pictures);
    assert.ok((await page.evaluate(() => document.querySelectorAll("body *").length)) < 1500);
  }
  await page.set("#speed", 5000);
  await page.set("#scrub", last - 2000);
  await page.press("0", "Space");
  await page.waitFor(() => replay.step === events.length);
});
