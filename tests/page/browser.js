// Opens a trace in the browser that BROWSER_UNDER_TEST names, and uses it as a reader would.
//
// The page is in a frame, since not every browser lets its window be as narrow as a phone.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { WATCHDOG_MS, folder, saveFile } from "./traces.js";
import { BROWSERS } from "./webdriver.js";

export const SCREENS = { phone: [390, 844], projector: [1024, 768], laptop: [1280, 800], large: [1920, 1080] };
const KEYS = { Enter: "\uE006", Escape: "\uE00C", Space: "\uE00D", PageUp: "\uE00E", PageDown: "\uE00F", End: "\uE010", Home: "\uE011", ArrowLeft: "\uE012", ArrowRight: "\uE014" };
const [DOWN, UP] = [{ type: "pointerDown", button: 0 }, { type: "pointerUp", button: 0 }];

export const browserName = process.env.BROWSER_UNDER_TEST;
const browser = await BROWSERS[browserName](folder);
await browser.send("resize", { width: 2000, height: 1400 });
await browser.send("setTimeouts", { script: WATCHDOG_MS / 2 });
after(() => browser.quit());

/** Runs before the page's own script, and notes what should never happen. */
function watchForTrouble() {
  window.trouble = [];
  addEventListener("error", ({ message, error }) => trouble.push(`${message} ${error?.stack}`));
  addEventListener("securitypolicyviolation", ({ blockedURI }) => trouble.push(`a request for ${blockedURI}`));
  window.alert = () => trouble.push("a dialog");
}

/** Runs `code` as a script of the page's own, since a driver's scripts cannot see its constants in every browser. */
function runInPage(code, done) {
  const script = document.createElement("script");
  script.textContent = `document.currentScript.onload = () => (async () => ${code})()
    .then((value) => ({ value }), (error) => ({ error: error + " " + error.stack }))
    .then(JSON.stringify);`;
  document.head.append(script);
  script.remove();
  script.onload().then(done);
}

class Page {
  constructor(html) {
    this.url = pathToFileURL(saveFile(html.replace("<title>", `<script>(${watchForTrouble})()</script><title>`))).href;
  }

  async open([width, height], hash = "") {
    if (this.screen) await this.checkForTrouble();
    this.screen = [width, height];
    const frame = `<iframe width="${width}" height="${height}" style="border: 0" src="${this.url}${hash}"></iframe>`;
    await browser.send("navigate", { url: pathToFileURL(saveFile(`<body style="margin: 0; background: grey">${frame}`)).href });
    await browser.send("enterFrame", { id: 0 });
    await this.evaluate(() => focus());
  }

  async reload() {
    await this.waitFor(() => pendingAddress === undefined);
    await this.open(this.screen, await this.evaluate(() => location.hash));
  }

  async checkForTrouble() {
    assert.deepEqual(await this.evaluate(() => trouble), []);
  }

  /** Calls `f` in the page, where it sees the page's globals. */
  async evaluate(f, ...values) {
    const args = [`(${f})(...${JSON.stringify(values)})`];
    const { value, error } = JSON.parse(await browser.send("execute", { script: `(${runInPage})(...arguments)`, args }));
    assert.equal(error, undefined);
    return value;
  }

  /** Calls `f` in the page at each frame, until it is true. */
  waitFor(f) {
    return this.evaluate(`async () => { while (!(${f})()) await new Promise(requestAnimationFrame); }`);
  }

  texts(selector) {
    return this.evaluate((selector) => [...document.querySelectorAll(selector)].map((found) => found.textContent), selector);
  }

  async text(selector) {
    const texts = await this.texts(selector);
    assert.equal(texts.length, 1, selector);
    return texts[0];
  }

  isShown(selector) {
    return this.evaluate((selector) => document.querySelector(selector).getClientRects().length > 0, selector);
  }

  async step() {
    return Number(/^step ([\d,]+)/.exec(await this.text("#step"))[1].replaceAll(",", ""));
  }

  /** Scrolls to the first match of `selector`, and gives the point that is `share` of the way across it. */
  pointOn(selector, share = 0.5) {
    const find = async (selector, share) => {
      document.querySelector(selector).scrollIntoView({ block: "center" });
      await new Promise(requestAnimationFrame);
      const { x, y, width, height } = document.querySelector(selector).getBoundingClientRect();
      return { x: Math.round(x + width * share), y: Math.round(y + height / 2) };
    };
    return this.evaluate(find, selector, share);
  }

  /** Sends input, and waits for the page to get the `last` event of it, which not every driver does. */
  async perform(last, ...actions) {
    const times = actions.flatMap((source) => source.actions).filter(({ type }) => type.toLowerCase() === last.replace("wheel", "scroll")).length;
    const listen = (last, times) => {
      const stop = new AbortController();
      window.inputEnd = new Promise((resolve) => addEventListener(last, () => --times || resolve(stop.abort()), { capture: true, signal: stop.signal }));
    };
    await this.evaluate(listen, last, times);
    await browser.send("perform", { actions });
    await this.evaluate(() => inputEnd);
    await browser.send("release");
  }

  mouse(point, ...actions) {
    return this.perform("pointerup", { type: "pointer", id: "mouse", actions: [moveTo(point), ...actions] });
  }

  async click(selector, share) {
    await this.mouse(await this.pointOn(selector, share), DOWN, UP);
  }

  /** With the button down for as long as a hand keeps it there, which is several frames. */
  async slowClick(selector) {
    await this.mouse(await this.pointOn(selector), DOWN, { type: "pause", duration: 100 }, UP);
  }

  async doubleClick(selector) {
    await this.mouse(await this.pointOn(selector), DOWN, UP, DOWN, UP);
  }

  drag(from, to) {
    return this.mouse(from, DOWN, moveTo(to), UP);
  }

  /** Each stroke is one finger's, from a point to a point. */
  touch(...strokes) {
    const finger = ([from, to], index) => ({ type: "pointer", id: `finger ${index}`, parameters: { pointerType: "touch" }, actions: [moveTo(from), DOWN, moveTo(to), UP] });
    return this.perform("pointerup", ...strokes.map(finger));
  }

  wheel(point, deltaY) {
    return this.perform("wheel", { type: "wheel", id: "wheel", actions: [{ type: "scroll", ...point, deltaX: 0, deltaY }] });
  }

  press(...keys) {
    const actions = keys.flatMap((key) => ["keyDown", "keyUp"].map((type) => ({ type, value: KEYS[key] ?? key })));
    return this.perform("keyup", { type: "key", id: "keyboard", actions });
  }

  /** Sets a menu, the slider or a field, and leaves it with the focus. */
  set(selector, value) {
    const set = (selector, value) => {
      const control = Object.assign(document.querySelector(selector), { value });
      control.focus();
      for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
    };
    return this.evaluate(set, selector, value);
  }

  async follow(text) {
    // WebKit lets a frame take the focus only once the reader has used it.
    await this.click("#follow");
    await this.set("#follow", text);
    await this.press("Enter");
  }

  /** Saves a picture of the window, if SCREENSHOTS names a folder. */
  async photograph(name) {
    if (process.env.SCREENSHOTS) writeFileSync(join(process.env.SCREENSHOTS, `${browserName}-${name}.png`), await browser.send("screenshot"), "base64");
  }
}

const moveTo = (point) => ({ type: "pointerMove", duration: 0, ...point });

/** A test of the page whose text is `html`. It also fails on any error, dialog or request. */
export function pageTest(title, html, body, { screen = SCREENS.laptop, hash, skip = false } = {}) {
  test(title, { timeout: WATCHDOG_MS, skip }, async () => {
    const page = new Page(html);
    await page.open(screen, hash);
    await page.checkForTrouble();
    await body(page);
    await page.checkForTrouble();
  });
}
