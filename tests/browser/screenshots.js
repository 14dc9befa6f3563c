// Stages an outage in a pretend shop, and saves pictures of the page in the folder that it is given.

import { setTimeout as sleep } from "node:timers/promises";
import { SITE, cable, control, launchChromium } from "./support.js";

const SETTINGS = `hystrix.command.default.execution.isolation.semaphore.maxConcurrentRequests=40
hystrix.command.payments.execution.isolation.thread.timeoutInMilliseconds=800
hystrix.command.payments.circuitBreaker.sleepWindowInMilliseconds=4000
hystrix.command.search.threadPoolKeyOverride=search
hystrix.command.search.execution.isolation.thread.timeoutInMillis=300
hystrix.threadpool.search.coreSize=8
hystrix.threadpool.search.maxQueueSize=2
hystrix.collapser.price-lookup.timerDelayInMilliseconds=40`;

const payments = { command: "payments", count: 40, millis: 90, fallback: true };
const inventory = { command: "inventory", count: 60, millis: 14 };
const search = { command: "search", count: 50, millis: 35, fallback: true };
const HEALTHY = [
  payments,
  inventory,
  search,
  { command: "accounts", count: 90, millis: 6, repeated: 0.4 },
  { command: "prices", count: 150, millis: 9, collapser: "price-lookup" },
  { command: "shipping", count: 1, millis: 180 },
];

const browser = await launchChromium();
const line = await cable();
const page = await browser.newPage({ viewport: { width: 1400, height: 770 } });

/** @param {string} name */
async function save(name, fullPage = false) {
  await sleep(300);
  await page.screenshot({ path: `${process.argv[2]}/${name}.png`, fullPage });
}

await page.goto(`${SITE}/empty`);
await page.getByText("No commands yet").waitFor();
await save("empty");

await control("shop", "configure", SETTINGS);
await control("shop", "traffic", HEALTHY);
await page.goto(`${line.url}/shop`);
await sleep(75_000);
await control("shop", "traffic", [{ ...payments, millis: 2000 }]);
await sleep(15_000);
await control("shop", "traffic", [{ ...inventory, failing: 0.33 }, { ...search, millis: 140 }]);
await sleep(30_000);
await page.getByText(/next probe in 3/).waitFor();
await save("outage");
await save("whole", true);
await page.emulateMedia({ colorScheme: "dark" });
await page.getByText(/probing/).waitFor();
await save("dark");
await page.getByRole("button", { name: "payments" }).click();
await page.getByRole("cell").first().waitFor();
await save("details");
await page.keyboard.press("Escape");
await page.emulateMedia({ colorScheme: "light" });
await page.setViewportSize({ width: 375, height: 1100 });
await save("narrow");
await page.setViewportSize({ width: 1400, height: 800 });
line.cut();
await page.getByRole("alert").waitFor();
await save("disconnected");

const many = Array.from({ length: 500 }, (_, n) => ({ command: `host#10.0.0.${n}`, count: 1, millis: 20 }));
await control("many", "traffic", many.map((calls, n) => (n % 170 === 9 ? { ...calls, count: 5, failing: 1 } : calls)));
await page.goto(`${SITE}/many`);
await sleep(8000);
const profiler = await page.context().newCDPSession(page);
await profiler.send("Performance.enable", { timeDomain: "threadTicks" });
await sleep(5000);
const { metrics } = await profiler.send("Performance.getMetrics");
const busy = metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN;
console.log(`With 500 commands the page used ${Math.round((busy / 5) * 1000)} ms of CPU a second.`);
await save("many");
await browser.close();
