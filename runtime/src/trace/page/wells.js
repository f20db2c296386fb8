// A well is a box that shows a line of goroutines, in their order.
//
// When room is short, names go first. Then stretches of the line give way to buttons, which open the well.
// An open well shows every goroutine, a page at a time.

/** A full ring fits on one page, and a page is still quick to draw at every step. */
const PAGE_LENGTH = 500;
/** In em, as board.css has them: a chip's padding with the gap after it, and the most that a name takes. */
const [CHIP_MARGINS, LONGEST_NAME] = [1.05, 7];
/** In em. Less of a name than this would say nothing. */
const SHORTEST_NAME = 2;

class Wells {
  /** For each place that is open, the index at which its page begins. */
  opened = new Map();
  unfilled = [];
  gauge = document.createElement("canvas").getContext("2d");

  /** A well for `gs`. It stays empty until `fill`, since what fits is known only once the page is laid out. */
  make(place, gs = replay.state.at(place)) {
    const well = element("div", this.opened.has(place) ? "well open" : "well");
    well.dataset.place = place;
    if (gs.size > 0 || this.opened.has(place)) this.unfilled.push([well, [...gs]]);
    else well.classList.add("vacant");
    return well;
  }

  fill() {
    // All are measured before any is changed, so that the page is laid out once.
    const contents = this.unfilled.map(([well, gs]) => (this.opened.has(well.dataset.place) ? this.page(well, gs) : this.line(well, gs)));
    this.unfilled.splice(0).forEach(([well], index) => well.append(...contents[index]));
  }

  open(place, index) {
    this.opened.set(place, index - (index % PAGE_LENGTH));
  }

  page(well, gs) {
    const { place } = well.dataset;
    const lastPage = Math.max(0, Math.ceil(gs.length / PAGE_LENGTH) - 1);
    const start = Math.min(this.opened.get(place), lastPage * PAGE_LENGTH);
    const end = Math.min(start + PAGE_LENGTH, gs.length);
    const extent = end - start < gs.length ? `${number(start + 1)} to ${number(end)} of ` : "";
    const bar = element("div", "pager", faint(extent + count(gs.length, "goroutine")));
    if (start > 0) bar.append(button("Previous", { open: start - PAGE_LENGTH }));
    if (end < gs.length) bar.append(button(`${number(gs.length - end)} more`, { open: end }));
    bar.append(button("Close", { close: "" }));
    return [bar, ...gs.slice(start, end).map((g) => chip(g))];
  }

  line(well, gs) {
    const em = emOf(well);
    const font = fontOf(well);
    const widthOf = (text, weight = "normal") => {
      this.gauge.font = `${weight} ${font}`;
      return this.gauge.measureText(text).width / em;
    };
    const idWidth = (g) => widthOf(`G${g}`, "bold") + CHIP_MARGINS;
    const namedWidth = (g) => idWidth(g) + Math.min(widthOf(` ${replay.nameOf(g)}`), LONGEST_NAME);
    const partWidth = (part) => (part.skipped ? widthOf(`+${number(part.skipped)}`) + CHIP_MARGINS : idWidth(gs[part.index]));
    const room = well.clientWidth / em - 0.5;
    const fits = (items, width) => items.reduce((sum, item) => sum + width(item), 0) <= room;

    if (gs.length === 1) return [chip(gs[0], idWidth(gs[0]) + SHORTEST_NAME <= room)];
    const mostChips = clamp(Math.ceil(room / idWidth(0)), 1, gs.length);
    if (mostChips === gs.length && fits(gs, namedWidth)) return gs.map((g) => chip(g));
    const kept = [player.followed, replay.event?.g].map((g) => gs.indexOf(g)).filter((index) => index >= 0);
    let front = mostChips;
    while (front > 1 && !fits(abridge(gs.length, front, kept), partWidth)) front--;
    return abridge(gs.length, front, kept).map(({ index, skipped }) => (skipped ? gapButton(index, skipped) : chip(gs[index], false)));
  }
}

/** A line of `length`, cut down to its first `front` indexes and those in `kept`. A gap says how many it has `skipped`. */
function abridge(length, front, kept) {
  const shown = [...new Set([...Array(front).keys(), ...kept])].sort((a, b) => a - b);
  return shown.flatMap((index, nth) => {
    const skipped = (shown[nth + 1] ?? length) - index - 1;
    return skipped ? [{ index }, { index: index + 1, skipped }] : [{ index }];
  });
}

function gapButton(index, skipped) {
  const made = button(`+${number(skipped)}`, { open: index });
  made.title = made.ariaLabel = `Show ${count(skipped, "more goroutine")}`;
  return made;
}
