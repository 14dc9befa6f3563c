// Plays the gateway's demo, and saves pictures of the page in the folder that it is given.

import { setTimeout as sleep } from "node:timers/promises";
import { SITE, control, launchBrowser, startGateway } from "./support.js";

const browser = await launchBrowser();
const WIDE = { width: 1000, height: 500 };
const page = await browser.newPage({ viewport: WIDE, deviceScaleFactor: 1.5 });

/** @param {string} name */
async function save(name) {
  await sleep(300);
  await page.screenshot({ path: `${process.argv[2]}/${name}.png` });
}

const gateway = await startGateway();
await page.goto(gateway.dashboard);
for (const phase of ["healthy", "crowded", "calm", "hung", "broken"]) {
  while (gateway.phase !== phase) await sleep(50);
  await sleep(phase === "broken" ? 4000 : 3000);
  await save(phase);
}
await page.getByRole("button", { name: "upstream" }).click();
await page.getByRole("cell").first().waitFor();
await save("details");
await page.setViewportSize({ width: 375, height: 700 });
await page.emulateMedia({ colorScheme: "dark" });
await sleep(8000);
await save("phone");
await gateway.kill();
await page.getByRole("alert").waitFor();
await save("disconnected");

const many = Array.from({ length: 500 }, (_, n) => ({ command: `host#10.0.0.${n}`, count: 1, millis: 20 }));
await control("many", "traffic", many.map((calls, n) => (n % 170 === 9 ? { ...calls, count: 5, failing: 1 } : calls)));
await page.setViewportSize({ width: 1400, height: 800 });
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
