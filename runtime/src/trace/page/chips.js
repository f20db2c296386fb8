// A goroutine as it is drawn: its id, which is always whole, and as much of its name as there is room for.

/** Neighbouring ids get hues that are far apart. */
const colourOf = (g, lightness = 84) => `hsl(${(g * 137.5 + 70) % 360} 62% ${lightness}%)`;

function chip(g, isNamed = true) {
  const { name, site } = replay.spawns.get(g) ?? {};
  const made = element("span", "g", element("b", "", `G${g}`));
  if (isNamed && name) made.append(" ", element("bdi", "", name));
  made.classList.toggle("followed", g === player.followed);
  made.classList.toggle("subject", g === replay.event?.g);
  made.title = [`G${g}`, name, site && `started at ${site}`].filter(Boolean).join("\n");
  made.style.background = colourOf(g);
  made.dataset.g = g;
  return made;
}

/** A sentence, with a chip for each goroutine in it. */
const prose = (text) => splitAtGoroutines(text).map((part, index) => (index % 2 ? chip(part) : part));

/** Calls `redraw`, and shows each chip on the board coming from where it was. */
function withSlides(redraw) {
  const chips = () => [...document.querySelectorAll("main .well:not(.open) .g")];
  // A running goroutine is drawn twice: with its P, and with its M.
  const key = (made) => made.dataset.g + Boolean(made.closest('.card [data-place^="running"]'));
  const before = new Map(chips().map((made) => [key(made), made.getBoundingClientRect()]));
  redraw();
  for (const made of chips()) if (before.has(key(made))) slide(made, before.get(key(made)));
}

/** A copy makes the trip, since a list that scrolls clips what is outside it. */
function slide(original, from) {
  const to = original.getBoundingClientRect();
  if (Math.hypot(from.x - to.x, from.y - to.y) < 2) return;
  const copy = original.cloneNode(true);
  copy.classList.add("sliding");
  Object.assign(copy.style, { width: `${to.width}px`, height: `${to.height}px`, font: fontOf(original) });
  document.body.append(copy);
  const at = ({ x, y }) => ({ left: `${x}px`, top: `${y}px` });
  const duration = 280;
  copy.animate([at(from), at(to)], { duration, easing: "ease-in-out" }).onfinish = () => copy.remove();
  original.animate({ opacity: [0, 0] }, duration);
}
