// Each step waits for what it expects to see, so a slow machine only makes it slower.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

/** The server that `main.rs` started. */
export const SITE = process.env.SITE ?? "";

/** @param {string} program */
const onPath = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();

/** The one that `main.rs` chose. */
export function launchBrowser() {
  if (process.env.BROWSER === "firefox") {
    return firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr || command -v firefox") });
  }
  return chromium.launch({
    executablePath: onPath("chromium"),
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
}

/**
 * Opens `url`, and fails on a script error, a breach of the policy, or a request for another address.
 * @param {import("playwright-core").Browser} browser @param {string} url @param {(page: Page) => Promise<void>} steps
 */
export async function visitWith(browser, url, steps) {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (message) => /net::ERR|status of 404/.test(message.text()) || faults.push(message.text()));
  page.on("request", (request) => request.url().split(/[?#]/)[0] === url || faults.push(request.url()));
  try {
    await page.goto(url);
    await steps(page);
    assert.deepEqual(faults, []);
  } finally {
    await page.close();
  }
}

/** @param {Page} page @param {string} name */
export const tile = (page, name) => page.locator(".tile", { has: page.getByRole("button", { name, exact: true }) });

/** @param {import("playwright-core").Locator} within @param {Record<string, string | RegExp>} slots */
export async function shows(within, slots) {
  await within.scrollIntoViewIfNeeded();
  for (const [slot, text] of Object.entries(slots)) {
    await within.locator(`[data-slot="${slot}"]`).getByText(text, { exact: true }).waitFor();
  }
}

/** Starts the gateway example, which `main.rs` built. @param {string[]} options */
export async function startGateway(...options) {
  const child = spawn(process.env.GATEWAY ?? "", options, { stdio: ["ignore", "pipe", "ignore"] });
  const ended = once(child, "exit");
  process.on("exit", () => child.kill("SIGKILL"));
  const gateway = {
    proxy: "",
    dashboard: "",
    /** The demo's phase, as of its last line. */
    phase: "",
    async kill() {
      child.kill("SIGKILL");
      await ended;
    },
  };
  await new Promise((resolve, reject) => {
    ended.then(() => reject(new Error("the gateway ended before it was ready")), reject);
    createInterface(child.stdout).on("line", (line) => {
      const [first, second] = line.trim().split(/ +/);
      if (first === "proxy:") gateway.proxy = second;
      else if (first === "dashboard:") resolve((gateway.dashboard = second));
      else if (second) gateway.phase = second;
    });
  });
  return gateway;
}

/**
 * Drives one of the registries of `site.rs`.
 * @param {string} site @param {"configure" | "call" | "traffic"} action @param {unknown} body
 */
export async function control(site, action, body) {
  const response = await fetch(`${SITE}/control/${site}/${action}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
}

/** A way to the site that can be cut and mended. */
export async function cable() {
  /** @type {import("node:net").Socket[]} */
  const sockets = [];
  let isCut = false;
  /** @type {string | null} */
  let fatalText = null;
  let rewrite = (/** @type {string} */ request) => request;
  const cut = () => {
    isCut = true;
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  const server = createServer((near) => {
    if (isCut) return void near.destroy();
    const far = connect(Number(new URL(SITE).port), "127.0.0.1");
    for (const end of [near, far]) sockets.push(end.on("error", () => {}).unref());
    near.on("data", (bytes) => (fatalText && bytes.includes(fatalText) ? cut() : far.write(rewrite(String(bytes)))));
    near.on("end", () => far.end());
    far.pipe(near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    url: `http://127.0.0.1:${port}`,
    cut,
    /** Cuts it in the middle of the next request that holds `text`. @param {string} text */
    cutAt(text) {
      fatalText = text;
    },
    /** From then on, the site gets what `change` makes of each request. */
    mend(change = rewrite) {
      rewrite = change;
      isCut = false;
    },
  };
}
