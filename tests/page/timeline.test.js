// The timeline: jumping, zooming and panning, and what it paints.

import assert from "node:assert/strict";
import { browserName, pageTest } from "./browser.js";
import { rally } from "./traces.js";

const viewOf = (page) => page.evaluate(() => [viewport.from, viewport.to]);
const widthOf = ([from, to]) => to - from;
const stepUnder = (page, { x }) => page.evaluate((x) => viewport.stepAt(timeline.shareAt(x - byId("lanes").getBoundingClientRect().left)), x);
const assertNear = (step, expected) => assert.ok(Math.abs(step - expected) <= 1, `step ${step}, and not ${expected}`);

for (const axis of ["step", "time"]) {
  pageTest(`by ${axis}: the wheel zooms about the pointer, a drag pans, and a click jumps`, rally, async (page) => {
    const [left, right] = [await page.pointOn("#lanes", 0.6), await page.pointOn("#lanes", 0.75)];
    const step = await stepUnder(page, right);
    for (let turn = 0; turn < 3; turn++) await page.wheel(right, -120);
    assert.ok(widthOf(await viewOf(page)) < 150);
    assertNear(await stepUnder(page, right), step);

    await page.drag(right, left);
    assertNear(await stepUnder(page, left), step);
    assert.equal(await page.step(), 0);
    await page.click("#lanes", 0.6);
    assertNear(await page.step(), step);
  }, { hash: `#axis=${axis}&view=0-200` });
}

pageTest("a finger pans", rally, async (page) => {
  const [left, right] = [await page.pointOn("#lanes", 0.4), await page.pointOn("#lanes", 0.6)];
  const step = await stepUnder(page, right);
  await page.touch([right, left]);
  assertNear(await stepUnder(page, left), step);
}, { hash: "#view=50-150", skip: browserName === "webkit" && "its driver has no fingers" });

pageTest("two fingers zoom", rally, async (page) => {
  const points = [];
  for (const share of [0.3, 0.4, 0.6, 0.7]) points.push(await page.pointOn("#lanes", share));
  await page.touch([points[1], points[0]], [points[2], points[3]]);
  assertNear(widthOf(await viewOf(page)), 50);
}, { hash: "#view=50-150", skip: browserName !== "chromium" && "its driver makes no pointer events for a second finger" });

pageTest("either axis shows the same steps, and the view turns to a step outside it", rally, async (page) => {
  for (const axis of ["time", "step"]) {
    await page.set("#axis", axis);
    assert.deepEqual(await viewOf(page), [60, 90]);
  }
  await page.set("#scrub", 150);
  assert.deepEqual((await viewOf(page)).map(Math.round), [144, 174]);
  await page.click("#zoom-all");
  assert.deepEqual(await viewOf(page), [0, 200]);
}, { hash: "#step=70&view=60-90" });

/** Paints the timeline, and counts the pixels of arrows and of the cursor: in all, and where a label was written. */
function countLinePixels() {
  const canvas = byId("lanes");
  const pen = canvas.getContext("2d");
  const labels = [];
  pen.fillText = function (text, x, y) {
    labels.push([x, y - timeline.em / 2, this.measureText(text).width, timeline.em].map((length) => Math.round(length * devicePixelRatio)));
    Object.getPrototypeOf(this).fillText.call(this, text, x, y);
  };
  timeline.draw();
  const inks = [INKS.arrow, INKS.cursor].map((ink) => parseInt(`${ink.slice(1)}ff`, 16));
  const countIn = (box) => {
    const pixels = new DataView(pen.getImageData(...box).data.buffer);
    return Array.from({ length: pixels.byteLength / 4 }, (_, index) => pixels.getUint32(4 * index)).filter((ink) => inks.includes(ink)).length;
  };
  return { all: countIn([0, 0, canvas.width, canvas.height]), labels: labels.map(countIn) };
}

pageTest("no line strikes through a label", rally, async (page) => {
  const { all, labels } = await page.evaluate(countLinePixels);
  assert.ok(all > 500 && labels.length > 10, `${all} pixels, ${labels.length} labels`);
  assert.deepEqual(labels.filter(Boolean), []);
}, { hash: "#step=12&follow=2&view=0-50" });
