// The page fits every screen, and any queue can be read in full.

import assert from "node:assert/strict";
import { SCREENS, pageTest } from "./browser.js";
import { CROWD, LONG_NAME, crowded, eventsOf, tour } from "./traces.js";

/** What is cut, overlaps or scrolls sideways. It runs in the page. */
function misfits() {
  const found = [];
  const all = (selector) => [...document.querySelectorAll(selector)].filter((shown) => shown.getClientRects().length > 0);
  const require = (holds, target, fault) => holds || found.push(`step ${replay.step}: "${target.textContent.slice(0, 30)}" ${fault}`);
  const boxOf = (target) => target.getBoundingClientRect();
  const textBoxOf = (target) => {
    const range = new Range();
    range.selectNodeContents(target);
    return boxOf(range);
  };
  const isBetweenSides = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
  const screen = { left: 0, right: document.documentElement.clientWidth };

  for (const box of all("html, main, .scrolls, #matches, #story")) require(box.scrollWidth <= box.clientWidth, box, "scrolls sideways");
  // Of the stops before this one, those with no room are out of sight as a whole.
  const isLeftOut = (target) => target.closest("#recent > div") && boxOf(target.closest("#recent > div")).left > boxOf(byId("recent")).right;
  for (const text of all(".g > b, .p-row > b, .holder, .card > :first-child, .queue-row > span, button, #step")) {
    if (isLeftOut(text)) continue;
    const box = textBoxOf(text);
    for (let outer = text; outer; outer = outer.parentElement) require(isBetweenSides(box, boxOf(outer)), text, "is cut");
    require(isBetweenSides(box, screen), text, "is off the screen");
  }
  for (const box of all(".card, .well, #story, #waiting, #threads")) require(box.scrollHeight <= box.clientHeight + 1, box, "spills over");
  for (const control of all("select, input")) require(isBetweenSides(boxOf(control), screen), control, "is off the screen");
  for (const control of all("footer :is(button, input)")) require(boxOf(control).bottom <= innerHeight, control, "is below the screen");
  for (const [place, gs] of replay.state.members) {
    const [well] = all(`.well[data-place="${place}"]`);
    const counts = [...(well?.children ?? [])].map((part) => (part.matches(".g") ? 1 : Number(part.textContent.replace(",", "")) || 0));
    // What an M runs or has in hand may be left out with its card, or for the other of the two.
    const isAccountedFor = /^(running|hands)/.test(place) || counts.reduce((sum, n) => sum + n, 0) === gs.size;
    require(isAccountedFor, { textContent: place }, "does not add up");
  }
  for (const [p, holder] of replay.state.holders) {
    const card = document.querySelector(`[data-actor="${holder}"]`);
    require(holder === "sysmon" || card.innerText.includes(`on P${p}`), card, "lacks its P");
  }
  return found.slice(0, 5);
}

async function checkSteps(page, steps) {
  const check = `(steps) => steps.flatMap((step) => (player.jump(step), (${misfits})()))`;
  assert.deepEqual(await page.evaluate(check, steps), []);
}

const well = (place) => `.well[data-place="${place}"]`;
const idsIn = async (page, place) => (await page.texts(`${well(place)} .g > b`)).map((id) => Number(id.slice(1)));

for (const [name, screen] of Object.entries({ ...SCREENS, tablet: [768, 1024] })) {
  pageTest(`${screen.join("x")}: a full ring, 16 Ps and long names fit`, crowded, async (page) => {
    await checkSteps(page, [0, 5, 6, 7, 9]);
    await page.photograph(`crowded-${name}`);
    await page.follow("handler");
    await checkSteps(page, [6]);
    await page.follow(`G${CROWD.global[700]}`);
    assert.equal(await page.text("#followed bdi"), LONG_NAME);
    await checkSteps(page, [6]);

    await page.click(`${well("local:0")} [data-open]`);
    assert.deepEqual(await idsIn(page, "local:0"), CROWD.ring);
    await checkSteps(page, [6]);
    await page.photograph(`open-${name}`);
  }, { screen });
}

for (const name of ["phone", "projector", "large"]) {
  pageTest(`${SCREENS[name].join("x")}: the tour fits`, tour, async (page) => {
    const events = eventsOf(tour);
    const kinds = [...new Set(events.map(({ kind }) => kind))];
    await checkSteps(page, kinds.map((kind) => events.findLastIndex((event) => event.kind === kind) + 1));
    await page.photograph(`tour-${name}`);
  }, { screen: SCREENS[name] });
}

pageTest("on a phone the panels stack, and a finger can press each control", crowded, async (page) => {
  const boxesOf = (selector) => [...document.querySelectorAll(selector)].flatMap((found) => [...found.getClientRects()]);
  const panels = await page.evaluate(boxesOf, "main > section");
  assert.equal(new Set(panels.map(({ left }) => left)).size, 1);
  for (const { width, height } of await page.evaluate(boxesOf, ":is(button, select, input):not(.well > *)")) assert.ok(width >= 44 && height >= 44);
  // WCAG's least size, for what stands in a line of chips.
  for (const { width, height } of await page.evaluate(boxesOf, "#processors .well > :is(.g, button)")) assert.ok(width >= 24 && height >= 24);
}, { screen: SCREENS.phone });

pageTest("a ring has most of a projector's width, and shows a followed goroutine where it is", crowded, async (page) => {
  assert.ok(await page.evaluate((ring) => document.querySelector(ring).clientWidth > innerWidth / 2, well("local:0")));
  await page.set("#scrub", 6);
  await page.follow(`G${CROWD.global[700]}`);
  const parts = await page.texts(`${well("global")} > *`);
  const front = CROWD.global.slice(0, parts.length - 4).map((g) => `G${g}`);
  assert.deepEqual(parts, [...front, `+${700 - front.length}`, `G${CROWD.global[700]}`, "+399", `G${CROWD.parked[0]}`]);
}, { screen: SCREENS.projector });

pageTest("all that is left out can be opened: a queue of several pages, the parked, and the threads", crowded, async (page) => {
  const seen = [];
  while (seen.length < CROWD.global.length) {
    await page.click(`${well("global")} [data-open]${seen.length ? ":nth-last-child(2)" : ""}`);
    seen.push(...(await idsIn(page, "global")));
  }
  assert.deepEqual(seen, CROWD.global);
  await page.click(`${well("global")} [data-close]`);
  assert.ok((await idsIn(page, "global")).length < 20);

  const parked = "parked:sync.WaitGroup.Wait";
  await page.click(`${well(parked)} [data-open]`);
  await page.press("ArrowRight");
  assert.deepEqual(await idsIn(page, parked), CROWD.parked.slice(1));
  await page.click("#ms > button");
  assert.equal((await page.texts('[data-actor^="M"]')).length, 30);
});
