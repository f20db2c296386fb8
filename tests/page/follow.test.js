// Following one goroutine.

import assert from "node:assert/strict";
import { pageTest } from "./browser.js";
import { eventsOf, queued, rally, running, scripted, tour, traced } from "./traces.js";

const followed = async (page) => (await page.texts("#followed .g"))[0];
const namesakes = scripted(1, running(1, 0, "Main"), [...queued([2, 3], "local", 0, "worker"), ...queued([4], "local", 0, "worker pool")]);

pageTest("a goroutine is found by its id, its name or its chip's text, in either case", namesakes, async (page) => {
  const searches = [["g3", "G3 worker"], ["2", "G2 worker"], ["mAIN", "G1 Main"], ["G3 worker", "G3 worker"], ["G4 wor…", "G4 worker pool"], ["POOL", "G4 worker pool"]];
  for (const [text, chip] of searches) {
    await page.follow(text);
    assert.equal(await followed(page), chip, text);
    await page.press("Escape");
  }
  await page.follow("nobody");
  assert.equal(await page.text("#matches"), "No goroutine has the id or name “nobody”.");
});

pageTest("the reader chooses among goroutines of one name", namesakes, async (page) => {
  await page.follow("worker");
  assert.equal(await followed(page), undefined);
  assert.deepEqual(await page.texts("#matches .g"), ["G2 worker", "G3 worker"]);
  await page.click('#matches [data-g="3"]');
  assert.equal(await page.text("#what"), "M1 starts G3 worker.");
  assert.equal(await followed(page), "G3 worker");
  assert.ok(!(await page.isShown("#matches")));
});

pageTest("a double click follows, and so does a click during play", rally, async (page) => {
  await page.doubleClick('#ps [data-g="1"]');
  assert.equal(await followed(page), "G1 Ping");
  await page.click("#unfollow");
  assert.equal(await followed(page), undefined);

  await page.set("#speed", 100);
  await page.press("Space");
  await page.slowClick('#ps [data-g="3"]');
  assert.match(await followed(page), /^G3 /);
});

pageTest("following stops at the steps whose sentence names the goroutine, and at no others", tour, async (page) => {
  const events = eventsOf(tour);
  const retake = events.findIndex(({ kind, why }) => kind === "retake" && why === "syscall");
  const retaken = events.slice(0, retake).findLast(({ kind, by_m }) => kind === "run" && by_m === events[retake].m);
  for (const { g } of [events.find(({ name }) => name === "reader"), retaken]) {
    await page.follow(`G${g}`);
    const visit = () => {
      const steps = [];
      for (byId("first").click(); !byId("next").disabled; steps.push(replay.step)) player.jump(player.stopAway(1));
      return steps;
    };
    const said = await page.evaluate(() => events.map((event) => sentences(event)[0]));
    const naming = said.flatMap((what, index) => (new RegExp(`\\bG${g}\\b`).test(what) ? index + 1 : []));
    assert.deepEqual(await page.evaluate(visit), naming);
    await page.press("Escape");
  }
});

pageTest("with nothing to stop at, the page says so and offers a way out", namesakes, async (page) => {
  assert.match(await page.text("#no-stops"), /no event is among “runs” and names G2/);
  await page.click("#no-stops button");
  assert.ok(!(await page.isShown("#no-stops")));
  await page.click("#next");
  assert.deepEqual([await page.step(), await followed(page)], [1, "G2 worker"]);
}, { hash: "#stop=runs&follow=2" });

const MARKUP = `</script><!--<script><img src=x onerror=alert(1)>\u2028"&amp; G1 \\`;

pageTest("a name stays text", traced(["--name", MARKUP]), async (page) => {
  await page.follow("<img src=x onerror=alert(1)>");
  await page.click("#matches .g");
  assert.equal(await page.text("#what .followed bdi"), MARKUP);
  await page.press(...Array(4).fill("ArrowRight"));
  // Those are the trace, the page's script and the tests' own.
  assert.deepEqual([(await page.texts("img")).length, (await page.texts("script")).length], [0, 3]);
});
