// The part of the trace that the timeline shows.
//
// Its ends are kept as steps, with fractions, so that either axis shows the same events.
// A "position" is on the axis: steps, or nanoseconds. A "share" is across the view: 0 at its left, and 1 at its right.

/** In steps or in nanoseconds. */
const NARROWEST_VIEW = 10;

class Viewport {
  /** By "step", every event is as wide as any other. By "time", most are too close to tell apart. */
  axis = "step";
  from = 0;
  to = events.length;

  get isByTime() {
    return this.axis === "time" && events.length > 0;
  }

  get left() {
    return this.positionOf(this.from);
  }

  get span() {
    return Math.max(this.positionOf(this.to) - this.left, NARROWEST_VIEW);
  }

  positionOf(step) {
    if (!this.isByTime) return step;
    const [before, after] = [Math.floor(step), Math.ceil(step)].map((whole) => events[Math.max(whole, 1) - 1].t);
    return before + (after - before) * (step % 1);
  }

  shareOf(step) {
    return (this.positionOf(step) - this.left) / this.span;
  }

  /** The last step at or before `share`. */
  stepAt(share) {
    return Math.floor(this.lastStepAt(this.left + clamp(share, 0, 1) * this.span));
  }

  /** Many steps may have one time, and between two times is a fraction of a step. */
  lastStepAt(position) {
    const after = firstWhere(events.length + 1, (step) => this.positionOf(step) > position);
    if (after === 0 || after > events.length) return Math.min(after, events.length);
    const before = this.positionOf(after - 1);
    return after - 1 + (position - before) / (this.positionOf(after) - before);
  }

  showSteps(from, to) {
    this.from = clamp(from, 0, events.length);
    this.to = clamp(to, this.from, events.length);
  }

  showPositions(wantedLeft, span) {
    const left = clamp(wantedLeft, this.positionOf(0), this.positionOf(events.length) - span);
    const first = firstWhere(events.length + 1, (step) => this.positionOf(step) >= left);
    this.showSteps(Math.min(first, this.lastStepAt(left)), this.lastStepAt(left + span));
  }

  /** What is at `share` stays there. */
  zoom(factor, share) {
    const span = Math.max(this.span / factor, NARROWEST_VIEW);
    this.showPositions(this.left + share * (this.span - span), span);
  }

  pan(share) {
    this.showPositions(this.left + share * this.span, this.span);
  }

  /** If `step` is out of sight, turns the page to it. */
  reveal(step) {
    const share = this.shareOf(step);
    if (share < 0) this.pan(share - 0.8);
    else if (share > 1) this.pan(share - 0.2);
  }
}
