// Draws one slot of a PollDesc: that in which the followed goroutine waits, or else the one that changed last.

function drawPollDesc() {
  const { state, event } = replay;
  const isNow = event !== undefined && state.lastPollEvent === event;
  const last = (!isNow && state.waits.get(player.followed)) || state.lastPollEvent;
  const desc = state.descs.get(last?.desc);
  // A socket is nearly always writable, and that edge should not hide a reader that still waits.
  const hidesReader = !isNow && desc?.rg?.to === "G" && desc.wg?.to !== "G";
  const [slot, other] = last?.slot === "wg" && !hidesReader ? ["wg", "rg"] : ["rg", "wg"];
  const { to, g } = desc?.[slot] ?? {};
  const node = (name) => (name === "thread" ? "G" : name);

  let caption = last ? `${fdName(last)} is closed` : "no descriptor has waited yet";
  if (desc) {
    caption = `${fdName(last)}, ${slot === "rg" ? "read" : "write"} slot (${slot})`;
    if (desc[other]) caption += ` · ${other} holds ${slotValue(desc[other].to, desc[other].g ?? "")}`;
  }
  byId("desc").textContent = caption;
  byId("waiter").textContent = to === "thread" ? to : `G${to === "G" ? (g ?? "") : ""}`;
  for (const shape of document.querySelectorAll("[data-state]")) {
    shape.classList.toggle("current", shape.dataset.state === node(to));
    shape.classList.toggle("lit", isNow && shape.dataset.state === node(to));
  }
  for (const arrow of document.querySelectorAll("[data-edge]")) {
    arrow.classList.toggle("lit", isNow && arrow.dataset.edge === `${node(last.from)} ${node(last.to)}`);
  }
}
