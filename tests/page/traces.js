// Pages to test: those that examples/traced.rs writes, and those of scripted events, which are the same at every run.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const WATCHDOG_MS = 180_000;
export const folder = mkdtempSync(join(tmpdir(), "gopark-page-"));
process.on("exit", () => rmSync(folder, { recursive: true, maxRetries: 10 }));

let files = 0;
export function saveFile(html) {
  const file = join(folder, `${++files}.html`);
  writeFileSync(file, html);
  return file;
}

/** Runs the example, which TRACED names, and returns its page. */
export function traced(options = [], debug = "") {
  const env = { ...process.env, GOPARK_TRACE: saveFile(""), GOPARK_DEBUG: debug };
  execFileSync(process.env.TRACED, options, { env, timeout: WATCHDOG_MS });
  return readFileSync(env.GOPARK_TRACE, "utf8");
}

export const tour = traced();

const TRACE_IN_PAGE = /(?<=type="application\/json">)[^<]*/;
export const eventsOf = (html) => JSON.parse(TRACE_IN_PAGE.exec(html)[0]).events;

/** A page of `events`, by M1 unless they say otherwise, which start from the state that the `earlier` ones leave. */
export function scripted(procs, earlier, events) {
  // Uneven times, so that the two axes differ.
  const complete = (event, index) => ({ t: 1000 + 7 * index ** 2, by: "M", by_m: 1, ...event });
  const trace = { procs, seed: null, dropped: 0, earlier: earlier.map(complete), events: events.map(complete) };
  return tour.replace(TRACE_IN_PAGE, () => JSON.stringify(trace));
}

export const range = (first, length) => Array.from({ length }, (_, index) => first + index);
export const spawn = (g, name) => ({ kind: "spawn", g, name, site: "src/main.rs:1:1" });
/** M number `p + 1` takes P number `p`, and runs `g`. */
export const running = (g, p, name) => [spawn(g, name), { kind: "acquire_p", p }, { kind: "run", g, p }].map((event) => ({ ...event, by_m: p + 1 }));
export const queued = (gs, queue, p, name) => gs.flatMap((g) => [spawn(g, name), { kind: "enqueue", g, queue, p, why: "spawn" }]);

export const LONG_NAME = "a_handler_of_connections_with_a_very_long_name for [2001:db8::1]:54321";
/** The goroutines of the crowded page. */
export const CROWD = { ring: range(100_000, 256), global: range(200_000, 1100), parked: range(300_000, 40), blocked: range(400_000, 14) };

/** 16 Ps, 30 Ms, a full ring, a long global queue, long ids and long names. */
export const crowded = scripted(
  16,
  [
    ...range(0, 16).flatMap((p) => [
      ...running(500_000 + p, p, LONG_NAME),
      ...queued([600_000 + p], "runnext", p, LONG_NAME),
      ...queued(p === 0 ? CROWD.ring : range(700_000 + 100 * p, p - 1), "local", p, LONG_NAME),
    ]),
    ...queued(CROWD.global, "global", undefined, LONG_NAME),
    ...queued(range(800_000, 30), "backlog", undefined, LONG_NAME),
    ...CROWD.parked.flatMap((g) => [spawn(g, LONG_NAME), { kind: "park", g, reason: "sync.WaitGroup.Wait" }]),
    ...CROWD.blocked.flatMap((g, index) => [spawn(g, LONG_NAME), { kind: "run", g, by_m: 17 + index }, { kind: "syscall_enter", g }]),
  ],
  [
    ...CROWD.parked.slice(0, 5).map((g) => ({ kind: "ready", g, why: "woken", by_g: 500_000 })),
    { kind: "enqueue", g: CROWD.parked[0], queue: "global", why: "woken", by_g: 500_000 },
    { kind: "retake", by: "sysmon", p: 15, m: 16, why: "computing" },
    { kind: "park", g: 500_012, reason: "chan receive", by_m: 13 },
    { kind: "pick", g: CROWD.ring[0], p: 12, from: "local", from_p: 0, source: "stolen", by_m: 13 },
    { kind: "run", g: CROWD.ring[0], p: 12, by_m: 13 },
  ],
);

/** 200 steps, in which G1 and G2 on P0 and P2 wake each other, past G3 on P1. */
export const rally = scripted(
  3,
  [...running(1, 0, "Ping"), ...running(3, 1, "a bystander, whose label is as long as the timeline is wide. ".repeat(2)), ...running(2, 2, "pong")],
  range(0, 40).flatMap((turn) => {
    const [g, p, waker] = turn % 2 ? [1, 0, { by_g: 2, by_m: 3 }] : [2, 2, { by_g: 1, by_m: 1 }];
    return [
      { kind: "park", g, reason: "chan receive", by_m: p + 1 },
      { kind: "ready", g, why: "woken", ...waker },
      { kind: "enqueue", g, queue: "global", why: "woken", ...waker },
      { kind: "pick", g, p, from: "global", source: "global", by_m: p + 1 },
      { kind: "run", g, p, by_m: p + 1 },
    ];
  }),
);
