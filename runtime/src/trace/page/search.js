// Finds the goroutine to follow from what the reader types, and lets them choose if several match.

/** What was last sought, and the goroutines that matched, for as long as there is not exactly one. */
let unsettledSearch;

/** By id, by a chip's text, by name or by a part of one, in either letter case. */
function findGoroutines(text) {
  const plain = (words) => words.toLowerCase().replace(/\s+/g, " ").trim();
  const sought = plain(text.replace(/(…|\.\.\.)\s*$/, ""));
  const nameOf = (g) => plain(replay.nameOf(g));

  const [, digits, rest] = /^g?(\d+) ?(.*)$/.exec(sought) ?? [];
  const id = Number(digits);
  if (replay.spawns.has(id) && nameOf(id).startsWith(rest)) return [id];
  const partly = [...replay.spawns.keys()].filter((g) => nameOf(g).includes(sought));
  const wholly = partly.filter((g) => nameOf(g) === sought);
  return wholly.length > 0 ? wholly : partly;
}

function search(text) {
  const found = findGoroutines(text);
  if (found.length === 1) return follow(found[0]);
  unsettledSearch = { text, found: new Set(found) };
  wells.opened.delete("matches");
  draw();
}

/** With no `g`, stops following. One that is not alive at this step is shown at its first stop. */
function follow(g) {
  unsettledSearch = undefined;
  byId("follow").value = "";
  byId("follow").blur();
  player.filter(player.topic, g);
  const isInSight = g === undefined || replay.state.places.has(g) || (replay.event && isAbout(replay.event, g));
  if (isInSight || player.stops.length === 0) draw();
  else showStep(player.stops[0]);
}

function drawSearch() {
  const isFollowing = player.followed !== undefined;
  byId("follow").hidden = isFollowing;
  byId("unfollow").hidden = byId("followed").hidden = !isFollowing;
  byId("followed").replaceChildren(isFollowing ? chip(player.followed) : "");

  byId("matches").hidden = !unsettledSearch;
  if (!unsettledSearch) return byId("matches").replaceChildren();
  const { text, found } = unsettledSearch;
  const quoted = ["“", element("bdi", "", text), "”"];
  if (found.size === 0) return byId("matches").replaceChildren("No goroutine has the id or name ", ...quoted, ".");
  byId("matches").replaceChildren(`${number(found.size)} goroutines match `, ...quoted, ". Choose one.", wells.make("matches", found));
}
