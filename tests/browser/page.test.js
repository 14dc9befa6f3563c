// The page over registries that each test drives call by call.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { SITE, cable, control, launchBrowser, shows, tile, visitWith } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const PATIENT = `
hystrix.command.default.metrics.rollingStats.timeInMilliseconds=3600000
hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=3600000
hystrix.command.default.execution.timeout.enabled=false
hystrix.collapser.default.metrics.rollingStats.timeInMilliseconds=3600000
hystrix.stream.dashboard.intervalInMilliseconds=100
`;

const browser = await launchBrowser();
after(() => browser.close());

/** @param {string} url @param {(page: Page) => Promise<void>} steps */
const visit = (url, steps) => visitWith(browser, url, steps);

/** @param {Page} page */
const names = (page) => page.locator("#commands h3").allTextContents();

/** Closing goes back in the browser's history, which takes a moment. @param {Page} page */
async function closeDetails(page) {
  await page.keyboard.press("Escape");
  await page.waitForFunction(() => !location.hash.includes("kind="));
}

test("an outage opens a tile, and probes close it", async () => {
  const settings = `${PATIENT}hystrix.command.payments.circuitBreaker.probesToClose=2\n`;
  const call = (/** @type {object} */ calls) => control("nested", "call", [{ command: "payments", ...calls }]);
  await control("nested", "configure", settings);
  await control("nested", "call", [{ command: "ads", count: 30, repeated: 1 }, { command: "payments" }]);
  await visit(`${SITE}/admin/nested`, async (page) => {
    const payments = tile(page, "payments");
    await shows(tile(page, "ads"), { success: "30", cacheHit: "30", share: "0%", meterText: "0 of 10 · peak 1" });
    assert.deepEqual(await names(page), ["ads", "payments"]);

    await call({ count: 12, failing: 1 });
    await shows(payments, { badge: "closed", status: "Failing · errors · 12 of 20 calls needed to open", failure: "12" });
    assert.deepEqual(await names(page), ["payments", "ads"]);

    await call({ count: 13, failing: 1, fallback: true });
    await shows(payments, { badge: "open", status: /^Open · errors · next probe in \d+ min$/, shortCircuited: "5" });
    await shows(payments, { fallback: "13", share: "100%", notes: /12\shad\sno\sfallback/ });
    assert.equal(await page.title(), "1 open · Hystrix");

    await control("nested", "configure", `${settings}hystrix.command.payments.circuitBreaker.sleepWindowInMilliseconds=0`);
    await shows(payments, { status: /the next call is a probe/ });
    for (const note of ["1 probe failed", "2 probes failed"]) {
      await call({ count: 1, failing: 1 });
      await page.locator("#changes").getByText(`open now · too many errors · ${note}`, { exact: true }).waitFor();
    }
    await call({ count: 1 });
    await shows(payments, { badge: "half-open", status: /1 of 2/ });
    await call({ count: 1 });
    await shows(payments, { badge: "closed", status: /^Recovered/, share: "0%" });
    await page.reload();
    const story = /^open for .* · too many errors · 2 probes failed · ended at [\d:]+: probe succeeded$/;
    await page.locator("#changes").getByText(story).waitFor();
    assert.deepEqual(await page.locator("#changes em").allTextContents(), ["open", "started"]);
    assert.equal(await page.title(), "Hystrix");

    await payments.click();
    await page.locator("#details-errors li").getByText(/^22 × failure from/).waitFor();
  });
});

test("names, errors and warnings stay text wherever they show", async () => {
  const name = "<img src=x onerror=alert(1)>";
  const settings = `hystrix.command.__proto__.threadPoolKeyOverride=${name}&pool\nhystrix.command.x.<b>typo</b>=1`;
  await control("merged", "configure", PATIENT + settings);
  await control("merged", "call", [
    { command: name, count: 20, failing: 1, error: "<img src=x> at db://ada:secret@db" },
    { command: "__proto__", count: 2, collapser: `${name}#batch` },
  ]);
  await visit(`${SITE}/`, async (page) => {
    await shows(tile(page, name), { badge: "open", cause: "<img src=x> at db://…@db" });
    await shows(tile(page, "__proto__"), { meterName: `Pool ${name}&pool` });
    await shows(tile(page, `${name}#batch`), { keys: "2", batches: "2" });
    await page.locator("#changes").getByText(name).waitFor();
    await page.getByText(/configuration warning/).click();
    await page.getByRole("listitem").getByText(/<b>typo<\/b>/).waitFor();
    for (const [owner, property] of [
      [name, "circuitBreaker.forceOpen"],
      [`${name}&pool`, "coreSize"],
      [`${name}#batch`, "maxRequestsInBatch"],
    ]) {
      await tile(page, owner).click();
      await page.getByRole("dialog", { name: owner }).getByText(property, { exact: true }).waitFor();
      await closeDetails(page);
    }
    assert.equal(await page.locator("img, #warnings :is(li, span) b").count(), 0);
  });
});

test("a tile opens its live settings, each with its source, from the keyboard", async () => {
  const configure = (/** @type {number} */ limit) =>
    control("slash", "configure", `\nhystrix.command.users.circuitBreaker.requestVolumeThreshold=${limit}`);
  await configure(7);
  await control("slash", "call", [{ command: "users" }]);
  await visit(`${SITE}/slash/`, async (page) => {
    const row = (/** @type {string} */ name) => page.getByRole("row", { name, exact: true }).waitFor();
    await page.getByRole("button", { name: "users" }).press("Enter");
    await row("circuitBreaker.requestVolumeThreshold 7 application.properties:2");
    await row("circuitBreaker.errorThresholdPercentage 50 built-in");
    await configure(9);
    await row("circuitBreaker.requestVolumeThreshold 9 application.properties:2");
    await page.getByRole("button", { name: "Close" }).click();
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  });
});

test("it says what holds a breaker, with or without a slash in its address", async () => {
  const settings = `
hystrix.command.a.circuitBreaker.forceOpen=true
hystrix.command.b.circuitBreaker.forceClosed=true
hystrix.command.c.circuitBreaker.enabled=false
hystrix.command.d.circuitBreaker.consecutiveFailureThreshold=5
hystrix.command.d.execution.isolation.semaphore.adaptive.enabled=true`;
  await control("either", "configure", PATIENT + settings);
  await control("either", "call", [..."abcd"].map((command) => ({ command, count: 3, failing: 1 })));
  for (const path of ["/either", "/either/"]) {
    await visit(SITE + path, async (page) => {
      await shows(tile(page, "a"), { badge: "Forced open" });
      await page.getByLabel("Order").press("Tab");
      assert.equal(await tile(page, "a").evaluate((node) => getComputedStyle(node).outlineStyle), "solid");
      await shows(tile(page, "b"), { badge: "Forced closed" });
      await shows(tile(page, "c"), { badge: "No breaker" });
      await shows(tile(page, "d"), { status: /3 of 5 errors in a row/, meterName: "Adaptive limit" });
    });
  }
});

test("it says when it is empty or cut off, and comes back by itself", async () => {
  const line = await cable();
  await visit(`${line.url}/empty`, async (page) => {
    await page.getByText("No commands yet").waitFor();
    line.cut();
    await page.getByRole("alert").getByText(/^Disconnected/).waitFor();
    await control("empty", "call", [{ command: "first" }]);
    line.mend();
    await tile(page, "first").waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
    assert.equal(await page.getByText("No commands yet").isVisible(), false);
  });
});

test("among 500 commands the worst comes first, and the rest can be found", async () => {
  await control("many", "configure", PATIENT);
  await control("many", "call", Array.from({ length: 500 }, (_, n) => ({ command: `service-${n}`, count: 1 })));
  await control("many", "call", [{ command: "service-321", count: 20, failing: 1 }]);
  await visit(`${SITE}/many`, async (page) => {
    await page.getByText("499 healthy").waitFor();
    assert.deepEqual((await names(page)).slice(0, 3), ["service-321", "service-0", "service-1"]);
    await shows(page.locator(".tile").last(), { name: "service-499", success: "1" });

    await page.getByLabel("Order").selectOption("name");
    assert.equal((await names(page))[0], "service-0");
    await page.getByLabel("Filter").fill(" Service-49");
    assert.equal((await names(page)).length, 11);
    await page.getByLabel("Filter").fill("nothing like it");
    await page.getByText("Nothing matches the filter").waitFor();
    await page.getByText("1 open", { exact: true }).waitFor();
    await page.getByLabel("Filter").fill("open");
    assert.deepEqual(await names(page), ["service-321"]);

    await page.getByLabel("Filter").fill("service");
    await page.evaluate(() => scrollTo(0, 9000));
    await page.getByLabel("Order").selectOption("errors");
    assert.equal(await page.evaluate(() => scrollY), 0);
    await page.getByLabel("Filter").fill("service-32");
    await tile(page, "service-321").click();
    await page.reload();
    await page.getByRole("dialog", { name: "service-321" }).getByText("Last errors").waitFor();
    await page.locator('button[aria-label="service-321"]').waitFor({ state: "attached" });
    await page.keyboard.press("Escape");
    await page.locator('button[aria-label="service-321"]:focus').waitFor();
    assert.equal(await page.getByLabel("Filter").inputValue(), "service-32");
    assert.deepEqual((await names(page)).slice(0, 2), ["service-321", "service-32"]);
  });
});

test("long keys fit a phone, and the details say when the server is gone", async () => {
  const keys = ["long".repeat(75), "InventoryReservationClient#reserveItemsForOrder(String,ReservationRequest)"];
  const error = `${"x".repeat(500)}: Connection refused`;
  await control("phone", "call", keys.map((command) => ({ command, count: 25, failing: 1, error })));
  const line = await cable();
  await visit(`${line.url}/phone`, async (page) => {
    await page.setViewportSize({ width: 340, height: 640 });
    const details = page.getByRole("dialog");
    for (const key of keys) {
      await closeDetails(page);
      await shows(tile(page, key), { badge: "open", cause: "Connection refused" });
      const cause = tile(page, key).locator('[data-slot="cause"]');
      assert.ok(await cause.evaluate((node) => node.scrollHeight <= node.clientHeight));
      assert.ok(await page.locator("html").evaluate((node) => node.scrollWidth <= node.clientWidth));
      await page.getByRole("button", { name: key }).press("Enter");
      await details.getByText("Last errors").waitFor();
      assert.ok(await details.evaluate((node) => node.scrollWidth <= node.clientWidth));
      assert.ok(await details.locator("header").evaluate((node) => node.clientHeight < 120));
    }
    await details.evaluate((node) => node.scrollTo(0, 800));
    line.cutAt("part=details");
    await details.getByText(/^Not up to date/).waitFor();
    const errors = details.locator("section", { hasText: "Connection refused" });
    assert.equal(await errors.evaluate((node) => getComputedStyle(node).filter), "grayscale(1)");
    await page.getByRole("alert").waitFor();
    const isOnTop = await page.getByRole("alert").evaluate((node) => {
      const { x, y } = node.getBoundingClientRect();
      return document.elementFromPoint(x + 20, y + 10) === node;
    });
    assert.ok(isOnTop);
    assert.ok(await errors.isVisible());
  });
});

test("an overloaded collapser, calls that hang and a misspelt key all show", async () => {
  const settings = `hystrix.collapser.prices.maxPendingKeys=13
hystrix.collapser.prices.timerDelayInMilliseconds=200
hystrix.command.reports.execution.isolation.semaphore.maxConcurrentRequests=2
hystrix.command.reprots.circuitBreaker.forceOpen=true`;
  await control("quiet", "configure", PATIENT + settings);
  await control("quiet", "call", [
    { command: "batch", collapser: "prices", count: 100, together: true },
    { command: "reports", count: 1 },
  ]);
  await control("quiet", "traffic", [{ command: "reports", count: 1, millis: 3_600_000 }]);
  await visit(`${SITE}/quiet`, async (page) => {
    await shows(tile(page, "reports"), { status: /^Failing · \d+ calls? with no answer$/, shareOf: "hanging now" });
    await shows(tile(page, "prices"), { status: /^Overloaded · 87% of lookups refused/ });
    assert.deepEqual(await page.locator("#summary li").allTextContents(), ["1 failing", "1 overloaded", "1 healthy"]);
    await page.locator("#warning-first").getByText("hystrix.command.reprots").waitFor();

    await shows(tile(page, "reports"), { meterText: "2 of 2 · peak 2" });
    await control("quiet", "call", [{ command: "reports", count: 3, sheddable: true }]);
    await shows(tile(page, "reports"), { priorities: /^Rejected since the start: 3\ssheddable · \d+\snormal/ });
  });
});

test("under a long tick it says how old its figures are, and a short one applies at once", async () => {
  const tick = (/** @type {number} */ millis) =>
    control("slow", "configure", `hystrix.stream.dashboard.intervalInMilliseconds=${millis}`);
  await tick(3_600_000);
  await visit(`${SITE}/slow`, async (page) => {
    await page.locator("#link").getByText(/^\d+ s old$/).waitFor();
    await control("slow", "call", [{ command: "late" }]);
    await page.reload();
    await page.getByText("No commands yet").waitFor();
    assert.match((await page.locator("#link").textContent()) ?? "", /old$/);
    await tick(100);
    await tile(page, "late").waitFor();
    await page.locator("#link").getByText("Live").waitFor();
  });
});

test("an experiment is plain to see while it runs", async () => {
  const experiment = `hystrix.command.users.experiment.errorPercentage=100
hystrix.command.users.experiment.latencyInMilliseconds=2`;
  await control("staged", "configure", PATIENT + experiment);
  await control("staged", "call", [{ command: "users", count: 2 }]);
  await visit(`${SITE}/staged`, async (page) => {
    const users = tile(page, "users");
    await shows(users, { experiment: /^Experiment: 100% errors, 100% delayed by 2.0 ms · \d+ min left$/ });
    await shows(users, { cause: "an experiment injected this error" });
    await page.getByText("1 experiment").waitFor();
    await control("staged", "configure", PATIENT);
    await page.getByText(/^(1 experiment|Experiment: .*)$/).last().waitFor({ state: "hidden" });
  });
});

test("an error's own text is nowhere on a page that has not asked for it", async () => {
  await control("plain", "configure", PATIENT);
  await control("plain", "call", [{ command: "db", count: 5, failing: 1, error: "no user Ada Lovelace" }]);
  await visit(`${SITE}/plain`, async (page) => {
    await shows(tile(page, "db"), { cause: "an error whose text is in the log" });
    await tile(page, "db").click();
    await page.locator("#details-errors").getByText("5 × failure").waitFor();
    assert.doesNotMatch(await page.content(), /Lovelace/);
  });
});

for (const [site, policy] of [["hystrix", ""], ["adaptive", "hystrix.adaptive=true"]]) {
  test(`under the ${site} policy, each tile names what holds its calls back`, async () => {
    const settings = `${policy}
hystrix.command.capped.execution.isolation.semaphore.adaptive.enabled=true
hystrix.command.capped.execution.isolation.semaphore.adaptive.maxLimit=5
hystrix.command.db.circuitBreaker.forceOpen=true
hystrix.command.disk.execution.isolation.strategy=SEMAPHORE
hystrix.threadpool.disk.coreSize=2
hystrix.threadpool.disk.maxQueueSize=2`;
    // A sleep window would choose Hystrix's breaker.
    await control(site, "configure", PATIENT.replace(/.*sleepWindow.*/, "") + settings);
    await control(site, "call", [
      { command: "llm", count: 30, failing: 1, throttled: true },
      { command: "route", count: 30, through: "db" },
      ...Array.from({ length: 100 }, (_, n) => ({ command: "flaky", count: 1, failing: Number(n % 20 === 19) })),
    ]);
    await control(site, "traffic", [
      { command: "capped", count: 30, millis: 400 },
      { command: "disk", count: 30, millis: 200, blocking: true },
    ]);
    await visit(`${SITE}/${site}`, async (page) => {
      await shows(tile(page, "capped"), { meterName: "Adaptive limit", meterText: /^5 of 5/, status: /^Overloaded/ });
      await shows(tile(page, "llm"), { status: "Throttled · it answers, but asks for fewer calls", share: "100%" });
      await shows(tile(page, "route"), { status: /^Degraded · it passes on the refusals/, cause: /held open by/ });
      await shows(tile(page, "flaky"), { status: policy ? /^Degraded · errors · opens only/ : /^Degraded · errors · opens at/ });
      const [disk, pool] = ["#commands", "#pools"].map((id) => page.locator(id).locator(tile(page, "disk")));
      await shows(disk, { meterName: "Pool disk", meterText: /^2 of 2/, status: /^Overloaded/ });
      await shows(pool, { status: "Runs disk", share: /^[1-9]\d%$/ });
      await page.locator("#changes").getByText("open now · set by code or configuration").waitFor();
      await page.locator("#summary").getByText("1 throttled").waitFor();
      assert.deepEqual(await names(page), ["db", "capped", "disk", "llm", "flaky", "route"]);
    });
    await control(site, "traffic", ["capped", "disk"].map((command) => ({ command, count: 1 })));
  });
}

test("an experiment that the program has not allowed is a warning, and is not listed as in force", async () => {
  await control("ignored", "configure", `${PATIENT}hystrix.command.users.experiment.errorPercentage=100`);
  await control("ignored", "call", [{ command: "users", count: 1 }]);
  await visit(`${SITE}/ignored`, async (page) => {
    await page.locator("#warning-first").getByText(/^`users`: .* has not called `allow_experiments`/).waitFor();
    await tile(page, "users").click();
    await page.getByRole("row", { name: "experiment.errorPercentage 0 built-in", exact: true }).waitFor();
  });
});

test("history and last errors outlast a server that is down, and one that restarts with no commands", async () => {
  await control("restarted", "configure", PATIENT);
  await control("restarted", "call", [{ command: "db", count: 20, failing: 1 }]);
  const line = await cable();
  await visit(`${line.url}/restarted`, async (page) => {
    const errors = page.locator("#details-errors").getByText("20 × failure");
    await tile(page, "db").click();
    await errors.waitFor();
    await closeDetails(page);
    line.cut();
    await page.getByRole("alert").waitFor();
    await tile(page, "db").click();
    await page.getByText("Not up to date: the server does not answer.").waitFor();
    assert.ok(await errors.isVisible());

    // A registry with no commands stands in for the new process.
    line.mend((request) => request.replace("GET /restarted", "GET /unused"));
    await page.getByText(/^Not up to date: the service has not used this key since it started/).waitFor();
    assert.ok(await errors.isVisible());
    await closeDetails(page);
    await page.getByText("No commands yet").waitFor();
    await page.locator("#changes").getByText("open until the restart · too many errors").waitFor();
    assert.deepEqual(await page.locator("#changes em").allTextContents(), ["restarted", "open", "started"]);
  });
});

test("on a phone, Back closes the details, keys scroll them, and the history is at the top", async () => {
  const key = "wide".repeat(75);
  await control("phone", "call", [{ command: key, count: 25, failing: 1 }]);
  await control("phone", "call", Array.from({ length: 300 }, (_, n) => ({ command: `service-${n}` })));
  await visit(`${SITE}/phone`, async (page) => {
    await page.setViewportSize({ width: 375, height: 700 });
    await page.getByRole("heading", { name: "History" }).first().waitFor();
    await page.waitForFunction(() => (document.getElementById("history")?.getBoundingClientRect().bottom ?? 700) < 400);

    const details = page.getByRole("dialog");
    await tile(page, key).click();
    await details.getByText("Settings in force").waitFor();
    assert.equal((await details.innerText()).match(/(wide){9,}/g)?.length, 2, "the two ends of the shortened key");
    const before = await page.evaluate(() => scrollY);
    await page.keyboard.press("PageDown");
    await page.waitForFunction(() => (document.getElementById("details")?.scrollTop ?? 0) > 100);
    assert.equal(await page.evaluate(() => scrollY), before);

    await page.evaluate(() => history.back());
    await details.waitFor({ state: "hidden" });
    assert.equal(await page.evaluate(() => location.href), `${SITE}/phone`);
    await page.evaluate(() => history.forward());
    await details.waitFor();
  });
});
