// The trace page, as a reader uses it. Functions given to `evaluate` run in the page, and see its globals.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pageTest, traced } from "./browser.js";

const NAME = `</script><!--<script><img src=x onerror=alert(1)>\u2028"&amp; G1 \\`;
const SEED = "18446744073709551615";
const tour = traced("tour");
const named = traced("named", ["--name", NAME]);
const dropped = traced("dropped", ["--workers", "400"], "traceevents=1500");
const simulated = traced("simulated", ["--seed", SEED]);
// Each worker is spawned, queued, picked and run, and ends: five events at the very least, and 13 as a rule.
const large = traced("large", ["--workers", "20000", "--procs", "8"], "traceevents=120000");

const stepOf = async (page) => Number(/^step ([\d,]+)/.exec(await page.textContent("#position"))[1].replaceAll(",", ""));
const eventsOf = (page) => page.evaluate(() => JSON.parse(document.getElementById("trace").textContent).events);
/** The order of an element's classes, and an empty list of them, tell how it got there but do not show. */
const asShown = (markup) => markup.replace(/ class="(.*?)"/g, (_, names) => names && ` class="${names.split(" ").sort()}"`);
const pictureOf = (page) => page.evaluate(() => byId("story").innerHTML + document.querySelector("main").innerHTML).then(asShown);
const scrubTo = (page, step) => page.fill("#scrub", String(step));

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
  const walk = (button) =>
    page.evaluate((button) => {
      const picture = () => [byId("position"), byId("story"), document.querySelector("main")].map((part) => part.innerHTML).join("");
      const pictures = [picture()];
      while (!byId(button).disabled) pictures.push((byId(button).click(), picture()));
      return pictures;
    }, button);
  await page.emulateMedia({ reducedMotion: "reduce" });
  const forwards = await walk("next");
  assert.equal(forwards.length, (await eventsOf(page)).length + 1);
  assert.deepEqual((await walk("back")).reverse().map(asShown), forwards.map(asShown));
});

pageTest("the board shows what the sentence says", tour, async (page) => {
  const events = await eventsOf(page);
  const goTo = async (fields) => {
    const index = events.findIndex((event) => Object.entries(fields).every(([name, value]) => event[name] === value));
    assert.ok(index >= 0, `the tour has no ${JSON.stringify(fields)}`);
    await scrubTo(page, index + 1);
    return events[index];
  };
  const has = async (selector) => assert.equal(await page.locator(selector).count(), 1, selector);

  const queued = await goTo({ kind: "enqueue", queue: "runnext" });
  await has(`#ps .lit[data-place="runnext:${queued.p}"] [data-g="${queued.g}"]`);
  assert.match(await page.textContent("#what"), new RegExp(`^G${queued.g}\\D.* P${queued.p}'s runnext`));
  const global = await goTo({ kind: "enqueue", queue: "global" });
  await has(`#global [data-g="${global.g}"]`);
  const parked = await goTo({ kind: "park" });
  await has(`#parked [data-place="parked:${parked.reason}"] [data-g="${parked.g}"]`);
  const retaken = await goTo({ kind: "retake" });
  assert.equal(await page.textContent("#what"), `sysmon takes P${retaken.p} away from M${retaken.m}.`);
  assert.equal(await page.locator("#ps .holder").nth(retaken.p).textContent(), "sysmon");
  await has("#sysmon.lit");
  await goTo({ kind: "poll_desc", to: "pdWait" });
  await has('.lit[data-edge="pdNil pdWait"]');
  await has('.current[data-state="pdWait"]');
});

pageTest("keys, the slider, the timeline, the address and playing all move the step", tour, async (page) => {
  const last = (await eventsOf(page)).length;
  for (const [key, step] of [["ArrowLeft", 0], ["ArrowRight", 1], ["PageDown", 2], ["End", last], ["ArrowRight", last], ["PageUp", last - 1], ["Home", 0]]) {
    await page.keyboard.press(key);
    assert.equal(await stepOf(page), step, key);
  }
  await scrubTo(page, 40);
  await page.waitForURL(/#step=40$/);
  const picture = await pictureOf(page);
  await page.reload();
  assert.equal(await pictureOf(page), picture);

  await page.click("#zoom-all");
  await page.click("#timeline");
  assert.ok(Math.abs((await stepOf(page)) / last - 0.5) < 0.05);
  await page.selectOption("#axis", "time");
  await page.click("#timeline", { position: { x: 1, y: 30 } });
  assert.ok((await stepOf(page)) < last / 4);

  await page.selectOption("#speed", "0.5");
  await page.click("#first");
  await page.keyboard.press("Space");
  await page.waitForFunction(() => replay.step > 0);
  await page.keyboard.press("Space");
  assert.equal(await page.textContent("#play"), "Play");
  assert.ok((await stepOf(page)) < last);
  await page.selectOption("#speed", "5000");
  await page.click("#play");
  await page.waitForFunction(() => byId("next").disabled && byId("play").textContent === "Play");
  assert.equal(await stepOf(page), last);
});

pageTest("following a goroutine stops at all that it does and that is done to it", tour, async (page) => {
  const events = await eventsOf(page);
  const { g } = events.find((event) => event.name === "reader");
  await page.fill("#follow", "nobody");
  await page.keyboard.press("Enter");
  assert.match(await page.evaluate(() => byId("follow").validationMessage), /No goroutine/);
  await page.fill("#follow", "reader");
  await page.keyboard.press("Enter");
  const visited = [await stepOf(page)];
  while (await page.isEnabled("#next")) visited.push(await page.keyboard.press("ArrowRight").then(() => stepOf(page)));
  const own = events.flatMap((event, index) => (event.g === g || event.by_g === g ? [index + 1] : []));
  assert.deepEqual(visited.filter((step) => events[step - 1].by !== "sysmon" || own.includes(step)), own);

  await page.keyboard.press("Escape");
  assert.ok(await page.isHidden("#unfollow"));
  await page.click("#what .g");
  assert.equal(await page.textContent("#followed"), `G${g}reader`);
  await page.click("#unfollow");
  await page.selectOption("#topic", "runs");
  await page.click("#back");
  // Nobody is followed now, so it may be another goroutine's run, on another P.
  const earlier = events.slice(0, visited.at(-1) - 1);
  assert.equal(await stepOf(page), earlier.findLastIndex((event) => event.kind === "run") + 1);
});

pageTest("a name stays text", named, async (page) => {
  await page.fill("#follow", "onerror");
  await page.keyboard.press("Enter");
  assert.equal(await page.textContent("#what .followed bdi"), NAME);
  while (await page.isEnabled("#next")) await page.keyboard.press("ArrowRight");
  assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [0, 2]);
});

pageTest("a trace whose start was dropped says so, and starts from the state at that point", dropped, async (page) => {
  assert.match(await page.innerText("#dropped"), /[1-9][\d,]* earlier events dropped/);
  assert.ok(await page.isVisible("#dropped"));
  assert.ok((await page.locator("main .g").count()) > 0);
  assert.deepEqual(await page.evaluate(disagreements), []);
});

pageTest("a simulation shows its exact seed and its virtual time", simulated, async (page) => {
  assert.ok((await page.textContent("#summary")).endsWith(`seed ${SEED}`));
  assert.ok(await page.isHidden("#dropped"));
  assert.deepEqual(await page.evaluate(disagreements), []);
  await page.selectOption("#axis", "time");
  await scrubTo(page, (await eventsOf(page)).findIndex((event) => event.kind === "clock_jump") + 1);
  assert.equal(await page.textContent("#what"), "The clock jumps 1 h ahead.");
});

pageTest("100,000 events on 8 Ps: any step looks the same from either side, and the page stays small", large, async (page) => {
  const last = await page.evaluate(() => events.length);
  assert.ok(last >= 100_000, `${last} events`);
  assert.deepEqual(await page.evaluate(disagreements), []);
  for (const step of [1, 33_333, 77_777, last - 2]) {
    await scrubTo(page, step - 1);
    await page.keyboard.press("ArrowRight");
    const picture = await pictureOf(page);
    await page.keyboard.press("End");
    await scrubTo(page, step);
    assert.equal(await pictureOf(page), picture);
    assert.ok((await page.locator("body *").count()) < 1500);
  }
  assert.equal(await page.locator("#ps .p-row").count(), 8);
  assert.ok(await page.evaluate(() => byId("ps").scrollHeight <= byId("ps").clientHeight), "some Ps are out of sight");
  await page.selectOption("#speed", "5000");
  await scrubTo(page, last - 3000);
  await page.click("#zoom-all");
  await page.click("#play");
  await page.waitForFunction(() => replay.step === events.length);
});

pageTest("every kind of event and every reason that the runtime declares has its words", tour, async (page) => {
  const source = (file) => readFileSync(new URL(`../../runtime/src/${file}`, import.meta.url), "utf8");
  const quoted = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
  const variants = (name) => quoted(source("trace/event.rs").split(`enum ${name} {`)[1].split("}")[0], /= "(.*)",/g);
  const families = [
    quoted(source("trace/json.rs"), /\.\. \} => "(\w+)",/g).map((kind) => ({ kind })),
    variants("Why").map((why) => ({ kind: "enqueue", why })),
    variants("Source").map((source) => ({ kind: "pick", source })),
    variants("Fault").map((why) => ({ kind: "retake", why })),
    variants("MState").map((state) => ({ kind: "m_state", state })),
    variants("Cause").map((cause) => ({ kind: "poll_desc", cause })),
    quoted(source("wait/mod.rs"), /^ {4}\w+ => "(.*)",/gm).map((reason) => ({ kind: "park", reason })),
  ];
  assert.ok(families.every((family) => family.length >= 4));
  const common = { by: "M", by_m: 1, g: 1, p: 0, m: 2, ns: 1, after: 1, count: 1, queue: "local", from: "local", from_p: 1, to: "pdNil" };
  const reasons = { source: "local", state: "working", cause: "edge", reason: "sleep" };
  const samples = families.flat().map((own) => ({ ...common, ...reasons, why: own.kind === "retake" ? "syscall" : "spawn", ...own }));
  const said = await page.evaluate((samples) => samples.map(sentences), samples);
  said.forEach(([what, why], index) => {
    assert.doesNotMatch(`${what} ${why}`, /undefined|NaN|waiting \(/, JSON.stringify(samples[index]));
  });
});
