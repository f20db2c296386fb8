// Draws where goroutines wait: the Ps with their queues, the queues that they share, and the parked.

/** A well, which is lit if the event put a goroutine in `place` or took one from it. */
function placeWell(place) {
  const { kind, g, from, from_p } = replay.event ?? {};
  const movesNobody = ["timer_set", "poll_desc", "retake"].includes(kind);
  const isTouched = replay.state.places.get(g) === place || (from !== undefined && queuePlace(from, from_p) === place);
  return litIf(isTouched && !movesNobody, wells.make(place));
}

const queueRow = (title, place) => element("div", "queue-row", element("span", "", title), placeWell(place));

function pRow(p) {
  const { state, event = {} } = replay;
  const holder = state.holders.get(p);
  const isOneOf = (...kinds) => event.p === p && kinds.includes(event.kind);
  const running = placeWell(`running:${holder}`);
  if (state.ms.has(holder) && state.runningOn(holder) === undefined) running.append(faint("scheduler"));
  const row = element(
    "div",
    "p-row",
    litIf(isOneOf("timer_set", "timers_fire", "ask_to_yield"), element("b", "", `P${p}`)),
    litIf(isOneOf("acquire_p", "release_p", "retake", "handoff"), element("span", "holder", holder ?? faint("idle"))),
    running,
    placeWell(`runnext:${p}`),
    element("div", "ring", faint("ring"), placeWell(`local:${p}`)),
  );
  row.classList.toggle("acts", holder !== undefined && holder === actorOf(event));
  return row;
}

function drawQueues() {
  const { members } = replay.state;
  byId("ps").replaceChildren(...Array.from({ length: trace.procs }, (_, p) => pRow(p)));
  byId("shared").replaceChildren(queueRow("Global queue", "global"), members.has("backlog") ? queueRow("Backlog", "backlog") : "");

  const parked = [...members.keys()].filter((place) => place.startsWith("parked:")).sort();
  const rows = parked.map((place) => queueRow(place.slice("parked:".length), place));
  byId("parked").replaceChildren(...(rows.length ? rows : [faint("No goroutine is parked.")]));
}
