// What the page says is complete, and true of the step.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pageTest } from "./browser.js";
import { queued, running, scripted, tour } from "./traces.js";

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
  const common = { by: "M", by_m: 1, g: 1, p: 0, m: 2, ns: 1, after: 1, count: 1, queue: "local", from: "local", from_p: 1, to: "pdNil", text: "a packet" };
  const reasons = { source: "local", state: "working", cause: "edge", reason: "sleep" };
  const samples = families.flat().map((own) => ({ ...common, ...reasons, why: own.kind === "retake" ? "syscall" : "spawn", ...own }));
  const said = await page.evaluate((samples) => samples.map(sentences), samples);
  said.forEach(([what, why], index) => {
    assert.doesNotMatch(`${what} ${why}`, /undefined|NaN|waiting \(/, JSON.stringify(samples[index]));
  });
});

const requeue = [{ kind: "yield", g: 1, asked: false }, { kind: "enqueue", g: 1, queue: "local", p: 0, why: "yield" }];
const takesTurns = scripted(1, running(1, 0), [
  ...requeue,
  { kind: "run", g: 1, p: 0 },
  ...queued([2], "local", 0),
  ...queued([3], "runnext", 0),
  ...requeue,
  { kind: "run", g: 3, p: 0 },
  { kind: "ask_to_yield", by: "sysmon", p: 0, m: 1 },
  { kind: "retake", by: "sysmon", p: 0, m: 1, why: "computing" },
]);

pageTest("sentences count who waits ahead, name whom sysmon acts on, and round times to the right unit", takesTurns, async (page) => {
  const saidAt = async (step) => (await page.set("#scrub", step), (await page.texts("#story p")).join(" "));
  assert.equal(await saidAt(2), "G1 goes into P0's ring. It yielded, and is first in line, since nothing else waits there.");
  assert.equal(await saidAt(9), "G1 goes to the back of P0's ring. It yielded, and waits behind 2 others.");
  assert.match(await saidAt(11), /^sysmon asks G3, on P0, to yield\./);
  assert.match(await saidAt(12), /^sysmon takes P0 away from M1, which is running G3\./);

  const times = { "0 ns": 0, "999 µs": 999_400, "1 ms": 999_600, "1 s": 999_999_999, "1 min": 59.96e9, "1 h": 3599.9e9, "1000 h": 3600e12 };
  assert.deepEqual(await page.evaluate((times) => times.map((ns) => duration(ns)), Object.values(times)), Object.keys(times));
});
