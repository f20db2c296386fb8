// Makes traces with examples/traced.rs, and opens them in Chromium. `.ci/page` sets TRACED and CHROMIUM.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const WATCHDOG_MS = 180_000;
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
const folder = mkdtempSync(join(tmpdir(), "gopark-page-"));
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** Runs the example, and returns the address of its page. */
export function traced(name, options = [], debug = "") {
  const file = join(folder, `${name}.html`);
  const env = { ...process.env, GOPARK_TRACE: file, GOPARK_DEBUG: debug };
  execFileSync(process.env.TRACED, options, { env, timeout: WATCHDOG_MS });
  return pathToFileURL(file).href;
}

/** A test of the page at `url`. It also fails on any error, dialog or request. */
export function pageTest(title, url, body) {
  test(title, { timeout: WATCHDOG_MS }, async () => {
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 }, offline: true });
    const trouble = [];
    page.setDefaultTimeout(WATCHDOG_MS / 2);
    page.on("pageerror", (error) => trouble.push(error.stack));
    page.on("console", (message) => trouble.push(message.text()));
    page.on("dialog", (dialog) => (trouble.push(`a dialog: ${dialog.message()}`), dialog.dismiss()));
    page.on("request", (request) => request.url().split("#")[0] === url || trouble.push(`a request: ${request.url()}`));
    try {
      await page.goto(url);
      assert.deepEqual(trouble, []);
      await body(page);
      assert.deepEqual(trouble, []);
    } finally {
      await page.close();
    }
  });
}
