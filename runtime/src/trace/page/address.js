// Keeps what is shown in the address, so that a link or a reload shows it again.

/** Safari allows 100 changes of the address in 30 s. */
const ADDRESS_INTERVAL_MS = 350;
/** The width that a step has on the timeline at first, in em. */
const FIRST_STEP_WIDTH = 1.1;
let pendingAddress;

/** Writes the address soon, however often this is called meanwhile. */
function updateAddress() {
  pendingAddress ??= setTimeout(() => {
    pendingAddress = undefined;
    const fields = new URLSearchParams({ step: replay.step });
    if (player.followed !== undefined) fields.set("follow", player.followed);
    if (player.topic !== "all") fields.set("stop", player.topic);
    if (viewport.axis !== "step") fields.set("axis", viewport.axis);
    fields.set("view", [viewport.from, viewport.to].map((step) => Number(step.toFixed(4))).join("-"));
    history.replaceState(null, "", `#${fields}`);
  }, ADDRESS_INTERVAL_MS);
}

/** What is missing from `address`, or makes no sense, gets its default. */
function showAddress(address) {
  const fields = new URLSearchParams(new URL(address).hash.slice(1));
  const sought = fields.get("follow");
  const found = sought ? findGoroutines(sought) : [];
  unsettledSearch = sought && found.length !== 1 ? { text: sought, found: new Set(found) } : undefined;
  player.filter(Object.hasOwn(TOPICS, fields.get("stop")) ? fields.get("stop") : "all", found.length === 1 ? found[0] : undefined);
  replay.seek(parseInt(fields.get("step")) || 0);

  viewport.axis = fields.get("axis") === "time" ? "time" : "step";
  const [from, to] = (fields.get("view") ?? "").split("-").map(parseFloat);
  if (from <= to) {
    viewport.showSteps(from, to);
  } else {
    viewport.showSteps(0, Math.round(byId("lanes").clientWidth / emOf(byId("lanes")) / FIRST_STEP_WIDTH));
    viewport.reveal(replay.step);
  }
  draw();
  revealActor();
}
