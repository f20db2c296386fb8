// Draws the sentences for this step, and for the stops just before it.

const RECENT_STOPS = 8;

function drawStory() {
  const [what, why] = sentences(replay.event);
  byId("what").replaceChildren(...prose(what));
  byId("why").replaceChildren(...prose(why));
  if (replay.event?.site) byId("why").append(" It was started at ", element("bdi", "", replay.event.site), ".");

  const line = (step) => {
    const made = element("div", "", faint(number(step)), element("p", "", ...prose(sentences(events[step - 1])[0])));
    made.dataset.step = step;
    return made;
  };
  byId("recent").replaceChildren(...player.recentStops(RECENT_STOPS).map(line));
}
