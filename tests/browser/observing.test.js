// The page over commands that only observe.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { SITE, control, launchBrowser, shows, tile, visitWith } from "./support.js";

const OBSERVING = `
hystrix.command.default.observeOnly=true
hystrix.command.default.metrics.rollingStats.timeInMilliseconds=3600000
hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=3600000
hystrix.command.api#POST/orders.execution.isolation.thread.timeoutInMilliseconds=5
hystrix.stream.dashboard.intervalInMilliseconds=100
`;
const ODD = "api#GET/café/:id = <b>\\";

const browser = await launchBrowser();
after(() => browser.close());

test("observing shows what would have happened, and its lines load as they are", async () => {
  await control("observing", "configure", OBSERVING);
  await control("observing", "call", [
    { command: "api#POST/orders", count: 3, millis: 200 },
    { command: "api#GET/orders", count: 1000 },
    { command: ODD, count: 1 },
    { command: "stock", count: 30, failing: 1 },
  ]);
  await visitWith(browser, `${SITE}/observing`, async (page) => {
    const orders = tile(page, "api#POST/orders");
    await shows(orders, { badge: "Observing", status: "Healthy", success: "3", timeout: "0", meterName: "No limit" });
    await shows(orders, { wouldHave: "Of 3 calls it would have timed out 3", suggestion: /3 good answers, too few to tell$/ });
    await shows(tile(page, "api#GET/orders"), { suggestion: /^Suggests a timeout of .*, from 1,000 good answers$/ });
    await shows(tile(page, "stock"), { wouldHave: "Of 30 calls it would have short-circuited about 10", failure: "30" });
    await shows(tile(page, "stock"), { status: "Failing · errors", shortCircuited: "0" });

    await page.getByText("4 commands only observe").click();
    await page.getByText("refusals are estimates").waitFor();
    await page.locator("#suggested").click();
    const lines = await page.evaluate(() => String(getSelection()));
    assert.ok(lines.endsWith("\n"));
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

    const pasted = OBSERVING.replace(/.*timeoutInMilliseconds=5\n/, "") + lines;
    await control("observing", "configure", pasted);
    await shows(orders, { wouldHave: "Of 0 calls it would have cut or refused none" });
    await control("observing", "configure", pasted.replaceAll("\n#hystrix", "\nhystrix"));
    await shows(tile(page, ODD), { badge: "closed" });
    await page.locator("#observing").waitFor({ state: "hidden" });
    assert.ok(await page.locator("#warnings").isHidden());
  });
});
