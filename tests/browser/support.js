import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { chromium } from "playwright-core";

/** The server that `main.rs` started. */
export const SITE = process.env.SITE ?? "";

export function launchChromium() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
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
  const server = createServer((near) => {
    if (isCut) return void near.destroy();
    const far = connect(Number(new URL(SITE).port), "127.0.0.1");
    for (const end of [near, far]) sockets.push(end.on("error", () => {}).unref());
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    url: `http://127.0.0.1:${port}`,
    cut() {
      isCut = true;
      for (const socket of sockets.splice(0)) socket.destroy();
    },
    mend() {
      isCut = false;
    },
  };
}
