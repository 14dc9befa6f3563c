// The page over the real gateway: its demo, and an outage that outlasts the page and the process.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser, shows, startGateway, tile, visitWith } from "./support.js";

const browser = await launchBrowser();
after(() => browser.close());

/** What the bar at the top, the tile's line and its cause must say together, in each phase. */
const PHASES = {
  healthy: /^1 healthy\|Healthy · opens only when nothing succeeds\|$/,
  crowded: /^1 overloaded\|Overloaded · it answers, but more calls come than fit\|rejected: /,
  calm: /^1 recovered\|Recovered · .*\|$/,
  hung: /^1 open\|Open · timing out · .*probe.*\|timed out after 1s/,
  broken: /^1 open\|Open · errors · .*probe.*\|the response was HTTP 500/,
  mended: /^1 (recovered\|Recovered|healthy\|Healthy).*\|$/,
};

test("in each phase of the demo, the page has that phase's words", async (context) => {
  // It repeats, so a phase that a busy machine misses comes again.
  const gateway = await startGateway("--forever");
  context.after(gateway.kill);
  await visitWith(browser, gateway.dashboard, async (page) => {
    const words = page.locator('#summary, [data-slot="status"], .cause');
    const unseen = new Map(Object.entries(PHASES));
    const seen = new Set();
    for (const end = Date.now() + 240_000; unseen.size > 0; await sleep(100)) {
      assert.ok(Date.now() < end, `never seen: ${[...unseen.keys()]}, among:\n${[...seen].join("\n")}`);
      const said = (await words.allTextContents()).join("|");
      seen.add(`${gateway.phase}: ${said.replace(/[\d.]+ m?s/g, "…")}`);
      if (unseen.get(gateway.phase)?.test(said)) unseen.delete(gateway.phase);
    }
    await page.getByText("1 healthy").waitFor();
  });
});

test("an outage outlasts a reload, and a restart is shown as one", async (context) => {
  let status = 500;
  const upstream = createServer((_, response) => response.writeHead(status).end());
  await once(upstream.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (upstream.address());
  const folder = mkdtempSync(join(tmpdir(), "gateway-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const config = join(folder, "gateway.properties");
  writeFileSync(
    config,
    `hystrix.command.upstream.circuitBreaker.sleepWindowInMilliseconds=0
hystrix.command.upstream.metrics.rollingStats.timeInMilliseconds=3600000
hystrix.command.upstream.execution.timeout.enabled=false`,
  );
  const options = ["--upstream", `http://127.0.0.1:${port}`, "--config", config];
  let gateway = await startGateway(...options);
  context.after(() => gateway.kill());
  const call = async (/** @type {number} */ count) => {
    for (let made = 0; made < count; made++) await (await fetch(gateway.proxy)).text();
  };

  await call(21);
  await visitWith(browser, gateway.dashboard, async (page) => {
    const [upstream, history] = [tile(page, "upstream"), page.locator("#changes li")];
    await shows(upstream, { outage: /too many errors · 1 probe failed$/ });
    const opened = await history.first().locator("time").textContent();

    // Far more probes than the changes that a breaker remembers.
    await call(11);
    await page.reload();
    await shows(upstream, { outage: new RegExp(`at ${opened} · too many errors · 12 probes failed$`) });
    assert.equal(await history.first().textContent(), `upstream${opened}open now · too many errors · 12 probes failed`);

    await gateway.kill();
    await page.getByRole("alert").waitFor();
    status = 200;
    // The page must not see the totals start from nothing, or it would not need to be told.
    await page.route("**/*", (route) => route.abort());
    gateway = await startGateway(...options, "--admin", new URL(gateway.dashboard).host);
    await call(40);
    await page.unrouteAll();
    await shows(upstream, { badge: "closed", success: "40" });
    assert.match((await upstream.locator('[data-slot="rate"]').textContent()) ?? "", /^[–0]$/);
    assert.deepEqual(await history.locator("em").allTextContents(), ["restarted", "open", "started"]);
  });
});

test("a command shows its replicas, and why one is left out", async (context) => {
  const upstreams = [];
  for (const status of [200, 500]) {
    const server = createServer((_, response) => response.writeHead(status).end()).listen(0, "127.0.0.1");
    context.after(() => server.close().closeAllConnections());
    await once(server, "listening");
    upstreams.push(`127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`);
  }
  const [well, broken] = upstreams;
  const gateway = await startGateway(`--upstream=http://${well}`, `--upstream=http://${broken}`);
  context.after(gateway.kill);
  for (let calls = 0; calls < 100; calls++) await (await fetch(gateway.proxy)).text();
  await visitWith(browser, gateway.dashboard, async (page) => {
    await shows(tile(page, "upstream"), { replicas: /^Replicas: 1 (down|failing), 1 in use$/ });
    await page.getByRole("button", { name: "upstream" }).click();
    await page.getByRole("row", { name: new RegExp(`^${well} in use \\d+% \\S+ [µm]?s 0$`) }).waitFor();
    await page.getByRole("row", { name: new RegExp(`^${broken} (down|failing) `) }).waitFor();
  });
});
