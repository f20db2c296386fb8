// Paints the timeline: its ruler, its lanes, and the arrows from wakers to those that they woke.

const INKS = { text: "#1d2733", faint: "#566474", grid: "#e8ebef", cursor: "#c2410c", arrow: "#1d4ed8" };
const SHADES = { scheduler: "#cdd4dc", watching: "#cdd4dc", runnable: "#fde68a", parked: "#e8ebef" };
/** More than these would hide the lanes. */
const MOST_ARROWS = 40;
/** The space between lanes, in px, along which arrows run. */
const GUTTER = 4;

class Timeline {
  /** Lays the timeline out for the room that it has now, and paints it. */
  draw() {
    this.em = emOf(byId("lanes"));
    this.rows = lanes.list(player.followed);
    this.pitch = Math.round(this.em * (trace.procs > 2 ? 1.25 : 1.5)) + GUTTER;
    const pen = this.penFor(byId("lanes"), this.rows.length * this.pitch + GUTTER);
    this.left = Math.max(...this.rows.map(({ title }) => pen.measureText(title).width)) + this.em * 0.6;
    this.right = byId("lanes").clientWidth - 2;

    const ticks = this.ticks(pen);
    this.drawRuler(this.penFor(byId("ruler"), Math.round(this.em * 1.3)), ticks);
    pen.fillStyle = INKS.text;
    for (const lane of this.rows) pen.fillText(lane.title, 0, this.middleOf(lane));
    pen.rect(this.left - 1, 0, this.right, byId("lanes").clientHeight);
    pen.clip();
    const drawUpright = (x, width, ink) => {
      pen.fillStyle = ink;
      pen.fillRect(x - width / 2, 0, width, byId("lanes").clientHeight);
    };
    for (const { x } of ticks) drawUpright(x, 1, INKS.grid);
    const spans = this.rows.flatMap((lane) => this.spansOf(lane));
    for (const span of spans) this.drawSpan(pen, span);
    this.drawMarks(pen, lanes.sysmon);
    drawUpright(this.xOf(replay.step), 2, INKS.cursor);
    for (const arrow of this.arrows()) this.drawArrow(pen, arrow);
    // Labels come last, each on its own ground, so that no line strikes through one.
    for (const span of spans) this.drawLabel(pen, span);
  }

  /** Clears `canvas`, and gives it as many pixels as the screen has there. */
  penFor(canvas, height) {
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    return Object.assign(pen, { font: fontOf(canvas), textBaseline: "middle" });
  }

  xOf(step) {
    return this.left + viewport.shareOf(step) * (this.right - this.left);
  }

  shareAt(x) {
    return (x - this.left) / (this.right - this.left);
  }

  middleOf(lane) {
    return (this.rows.indexOf(lane) + 0.5) * this.pitch + GUTTER / 2;
  }

  /** With more lanes than fit, scrolls to the followed goroutine's, or else to that of whoever acted. */
  revealActor() {
    const lane = lanes.life ?? lanes.laneOf(actorOf(replay.event ?? {}), replay.state);
    if (!lane) return;
    const top = this.rows.indexOf(lane) * this.pitch;
    scrollInto(byId("chart"), top, top + this.pitch + GUTTER + byId("ruler").clientHeight);
  }

  /** Round positions, as close together as their labels allow. */
  ticks(pen) {
    const { left, span, isByTime } = viewport;
    const width = this.right - this.left;
    const labelOf = (position, gap) => (isByTime ? duration(position, clamp(2 + Math.ceil(Math.log10(1 + position / gap)), 3, 15)) : number(position));
    const labelRoom = pen.measureText(labelOf(Math.round(left + span) + 0.5, span / 10)).width + 3 * this.em;
    const leastGap = Math.max(1, (span * labelRoom) / width);
    const power = 10 ** Math.floor(Math.log10(leastGap));
    const gap = power * [1, 2, 5, 10].find((multiple) => power * multiple >= leastGap);
    const first = Math.ceil(left / gap);
    const positions = Array.from({ length: Math.floor((left + span) / gap) - first + 1 }, (_, nth) => (first + nth) * gap);
    return positions.map((position) => ({ x: this.left + ((position - left) / span) * width, label: labelOf(position, gap) }));
  }

  drawRuler(pen, ticks) {
    pen.fillStyle = INKS.faint;
    for (const { x, label } of ticks) {
      const { width } = pen.measureText(label);
      if (x + width / 2 <= this.right) pen.fillText(label, Math.max(x - width / 2, 0), this.em * 0.7);
    }
  }

  /** The spans in view. Their number depends on the width and not on the trace, since each pixel gets only one. */
  spansOf(lane) {
    const { steps, values } = lane;
    const indexAt = (x) => firstWhere(steps.length, (index) => this.xOf(steps[index]) > x) - 1;
    const y = this.middleOf(lane);
    const spans = [];
    for (let index = Math.max(0, indexAt(this.left)); index < steps.length && this.xOf(steps[index]) <= this.right; ) {
      const value = values[index];
      const x = Math.max(this.xOf(steps[index]), this.left);
      const width = Math.max(Math.min(this.xOf(steps[index + 1] ?? events.length), this.right) - x, 1);
      if (value !== undefined) spans.push({ value, x, y, width, isBar: value === "scheduler" || value === "watching" });
      index = Math.max(index + 1, value === undefined ? 0 : indexAt(x + width));
    }
    return spans;
  }

  drawSpan(pen, { value, x, y, width, isBar }) {
    const isDimmed = player.followed !== undefined && value !== player.followed;
    const height = (this.pitch - GUTTER) * (isBar ? 0.4 : 1);
    pen.fillStyle = typeof value === "number" ? colourOf(value, isDimmed ? 93 : undefined) : SHADES[value.split(":")[0]];
    pen.fillRect(x, y - height / 2, width, height);
  }

  /** The longest label that fits whole, if any does. */
  drawLabel(pen, span) {
    const { value, x, y, width, isBar } = span;
    if (isBar || width < this.em) return;
    const labels = typeof value === "number" ? [`G${value} ${replay.nameOf(value)}`, `G${value}`] : [value, value.split(":")[0]];
    const inset = 3;
    const label = labels.find((text) => pen.measureText(text).width <= width - 2 * inset);
    if (!label) return;
    this.drawSpan(pen, { ...span, x: x + inset - 1, width: pen.measureText(label).width + 2 });
    pen.fillStyle = INKS.text;
    pen.fillText(label, x + inset, y + 1);
  }

  drawMarks(pen, lane) {
    const { marks } = lane;
    const height = this.pitch - GUTTER;
    pen.fillStyle = INKS.text;
    for (let x = this.left - 1; ; ) {
      const mark = marks[firstWhere(marks.length, (index) => this.xOf(marks[index]) > x)];
      if (mark === undefined || this.xOf(mark) > this.right) break;
      pen.fillRect(this.xOf(mark) - 1, this.middleOf(lane) - height / 2, 2, height);
      x = this.xOf(mark) + 2;
    }
  }

  /** Those in view that lead to the followed goroutine, or else the one that leads to the event's. */
  arrows() {
    const g = player.followed ?? replay.event?.g;
    const [first, last] = player.followed === undefined ? [replay.step, replay.step] : [viewport.from, viewport.to];
    const shown = lanes.arrows.filter((arrow) => arrow.g === g && arrow.to >= first && arrow.from <= last);
    return shown.length > MOST_ARROWS ? [] : shown;
  }

  /** It leaves the edge of the waker's lane, runs along the gutter beside the other, and turns in where the run begins. */
  drawArrow(pen, { from, to, fromLane, toLane }) {
    const [fromY, toY] = [this.middleOf(fromLane), this.middleOf(toLane)];
    const side = fromY > toY ? 1 : -1;
    const gutterY = toY + (side * this.pitch) / 2;
    const startY = fromLane === toLane ? gutterY : fromY - (side * (this.pitch - GUTTER)) / 2;
    // A canvas draws badly what lies very far outside it.
    const [startX, tipX] = [from, to].map((step) => clamp(this.xOf(step), -this.right, 2 * this.right));
    const head = this.em * 0.55;
    const turnX = Math.max(startX, tipX - 2 * head);
    pen.strokeStyle = pen.fillStyle = INKS.arrow;
    pen.lineWidth = 2;
    pen.lineJoin = "round";
    pen.beginPath();
    for (const point of [[startX, startY], [startX, gutterY], [turnX, gutterY], [turnX, toY], [tipX - head, toY]]) pen.lineTo(...point);
    pen.stroke();
    pen.beginPath();
    pen.arc(startX, startY, 3, 0, 2 * Math.PI);
    pen.moveTo(tipX, toY);
    for (const wing of [-0.6, 0.6]) pen.lineTo(tipX - head, toY + wing * head);
    pen.fill();
  }
}
