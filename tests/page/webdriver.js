// Starts a stock browser, and sends it WebDriver's commands.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

/** Each command's path over HTTP, and its name in Marionette, which is how Firefox takes them without a driver. */
const COMMANDS = {
  navigate: ["url", "Navigate"],
  enterFrame: ["frame", "SwitchToFrame"],
  execute: ["execute/async", "ExecuteAsyncScript"],
  perform: ["actions", "PerformActions"],
  release: ["actions", "ReleaseActions", "DELETE"],
  resize: ["window/rect", "SetWindowRect"],
  setTimeouts: ["timeouts", "SetTimeouts"],
  screenshot: ["screenshot", "TakeScreenshot", "GET"],
};

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Runs a program that listens on `port`, and connects to it. It and its children end when this process does. */
async function startServer(port, folder, program, ...options) {
  const env = { ...process.env, HOME: folder, TMPDIR: folder };
  const child = spawn(program, options, { env, detached: true, stdio: "ignore" });
  await once(child, "spawn");
  child.unref();
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  process.prependListener("exit", () => isRunning() && process.kill(-child.pid, "SIGKILL"));
  // Not all of them announce that they are ready.
  while (isRunning()) {
    const socket = connect(port, "127.0.0.1");
    if (await once(socket, "connect").catch(() => false)) return socket;
    await pause(50);
  }
  throw new Error(`${program} ended before it listened`);
}

async function overHttp(folder, command, capabilities) {
  const port = await freePort();
  (await startServer(port, folder, ...command, `--port=${port}`)).destroy();
  const request = async (method, path, parameters) => {
    const response = await fetch(`http://127.0.0.1:${port}/${path}`, { method, body: JSON.stringify(parameters) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`${value.error}: ${value.message}`);
    return value;
  };
  const { sessionId } = await request("POST", "session", { capabilities: { alwaysMatch: capabilities } });
  return {
    send(name, parameters) {
      const [path, , method = "POST"] = COMMANDS[name];
      return request(method, `session/${sessionId}/${path}`, parameters);
    },
    quit: () => request("DELETE", `session/${sessionId}`),
  };
}

/** Marionette's messages: each is its length, a colon and JSON. */
async function* messagesOf(socket) {
  let unread = Buffer.alloc(0);
  for await (const bytes of socket) {
    unread = Buffer.concat([unread, bytes]);
    for (let start; (start = unread.indexOf(":") + 1); ) {
      const end = start + parseInt(unread.subarray(0, start));
      if (end > unread.length) break;
      yield JSON.parse(unread.subarray(start, end));
      unread = unread.subarray(end);
    }
  }
}

async function firefox(folder) {
  const [port, profile] = [await freePort(), join(folder, "profile")];
  mkdirSync(profile);
  writeFileSync(join(profile, "user.js"), `user_pref("marionette.port", ${port});`);
  const options = ["--headless", "--marionette", "--profile", profile];
  const socket = await startServer(port, folder, process.env.FIREFOX ?? "firefox-esr", ...options);
  const messages = messagesOf(socket);
  const request = async (name, parameters) => {
    const json = JSON.stringify([0, 0, `WebDriver:${name}`, parameters]);
    socket.write(`${Buffer.byteLength(json)}:${json}`);
    const [, , failure, result] = (await messages.next()).value;
    if (failure) throw new Error(`${failure.error}: ${failure.message}`);
    return result?.value;
  };
  // The first is a greeting.
  await messages.next();
  await request("NewSession", {});
  return { send: (name, parameters = {}) => request(COMMANDS[name][1], parameters), quit: () => socket.destroy() };
}

function chromium(folder) {
  const args = ["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"];
  // Chromium refuses to sandbox root.
  if (process.getuid() === 0) args.push("--no-sandbox");
  return overHttp(folder, ["chromedriver"], { "goog:chromeOptions": { binary: process.env.CHROMIUM, args } });
}

/** It has no headless mode, and so needs a display. */
function webkit(folder) {
  return overHttp(folder, ["WebKitWebDriver"], {});
}

/** Each takes a folder for its files, and gives `send(command, parameters)` and `quit()`. */
export const BROWSERS = { chromium, firefox, webkit };
