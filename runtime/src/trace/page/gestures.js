// The timeline under a mouse or fingers: a click jumps, a drag pans, and the wheel or a pinch zooms.

/** A pointer that strays less than this, in px, has clicked. */
const CLICK_SLOP = 5;

function listenToTimeline() {
  const chart = byId("chart");
  const shareAt = (clientX) => timeline.shareAt(clientX - chart.getBoundingClientRect().left);
  /** Where each pointer that is down was last seen. */
  const pointers = new Map();
  let isDragging = false;

  chart.onpointerdown = ({ target, button, pointerId, clientX }) => {
    // The chart itself is hit only on its scroll bar.
    if (button !== 0 || target === chart) return;
    target.setPointerCapture(pointerId);
    pointers.set(pointerId, clientX);
    isDragging = pointers.size > 1;
  };
  chart.onpointermove = ({ pointerId, clientX }) => {
    const lastX = pointers.get(pointerId);
    if (lastX === undefined || (!isDragging && Math.abs(clientX - lastX) < CLICK_SLOP)) return;
    isDragging = true;
    pointers.set(pointerId, clientX);
    const [, otherX] = [...pointers].find(([id]) => id !== pointerId) ?? [];
    const spread = (x) => Math.max(Math.abs(x - otherX), CLICK_SLOP);
    if (otherX === undefined) viewport.pan(shareAt(lastX) - shareAt(clientX));
    else viewport.zoom(spread(clientX) / spread(lastX), shareAt(otherX));
    drawViewport();
  };
  chart.onpointerup = ({ pointerId, clientX }) => {
    if (pointers.delete(pointerId) && !isDragging) player.jump(viewport.stepAt(shareAt(clientX)));
  };
  chart.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);

  chart.onwheel = (event) => {
    const { deltaX, deltaY, shiftKey, ctrlKey, clientX } = event;
    // Where there is something to scroll, the plain wheel is left to do that.
    const scrolls = [chart, document.documentElement].some((box) => box.scrollHeight > box.clientHeight);
    if (shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) viewport.pan((deltaX || deltaY) / chart.clientWidth);
    else if (ctrlKey || !scrolls) viewport.zoom(1.25 ** -clamp(deltaY / 20, -1, 1), clamp(shareAt(clientX), 0, 1));
    else return;
    event.preventDefault();
    drawViewport();
  };
}
