// Keys, buttons and the address.

import assert from "node:assert/strict";
import { SCREENS, pageTest } from "./browser.js";
import { rally, scripted } from "./traces.js";

const LAST = 200;

pageTest("keys, buttons and the list of earlier stops move the step", rally, async (page) => {
  const keys = [["ArrowLeft", 0], ["ArrowRight", 1], ["PageDown", 2], ["End", LAST], ["ArrowRight", LAST], ["PageUp", LAST - 1], ["Home", 0]];
  for (const [key, step] of keys) {
    await page.press(key);
    assert.equal(await page.step(), step, key);
  }
  await page.set("#topic", "runs");
  await page.set("#scrub", 22);
  for (const [control, step] of [["#next", 25], ["#back", 20], ["#recent .faint", 15], ["#first", 0]]) {
    await page.click(control);
    assert.equal(await page.step(), step, control);
  }
});

pageTest("Space plays and pauses, even just after a menu was used", rally, async (page) => {
  for (const [menu, value] of [["#speed", 0.5], ["#topic", "queues"], ["#axis", "time"]]) {
    for (const label of ["Pause", "Play"]) {
      await page.set(menu, value);
      await page.press("Space");
      assert.equal(await page.text("#play"), label, menu);
    }
  }
  await page.set("#speed", 5000);
  await page.click("#play");
  await page.waitFor(() => byId("next").disabled && byId("play").textContent === "Play");
  assert.equal(await page.step(), LAST - 1);
});

const endless = scripted(1, [], Array(20_000).fill({ kind: "m_state", state: "spinning" }));

pageTest("the address keeps up with play", endless, async (page) => {
  await page.set("#speed", 100);
  await page.press("Space");
  await page.waitFor(() => /step=[1-9]\d/.test(location.hash));
  assert.equal(await page.text("#play"), "Pause");
});

pageTest("the address keeps the step, the filters, the axis and the zoom, and nonsense in it does no harm", rally, async (page) => {
  assert.equal(await page.step(), 0);
  await page.set("#scrub", 40);
  await page.set("#topic", "runs");
  await page.follow("pong");
  await page.set("#axis", "time");
  await page.press("+", "+");
  const shown = () => [byId("step").textContent, byId("followed").textContent, byId("topic").value, byId("axis").value, ...[viewport.left, viewport.span].map(Math.round)];
  const before = await page.evaluate(shown);
  await page.reload();
  assert.deepEqual(await page.evaluate(shown), before);

  await page.evaluate(() => (location.hash = "step=7"));
  await page.waitFor(() => replay.step === 7 && player.followed === undefined);
}, { hash: "#step=-x&stop=constructor&axis=0&view=9e99-NaN" });

pageTest("a trace with no events says so", scripted(1, [], []), async (page) => {
  await page.set("#axis", "time");
  await page.press("ArrowRight", "Space", "+", "-", "0");
  assert.equal(await page.text("#what"), "This trace has no events.");
}, { screen: SCREENS.phone });
