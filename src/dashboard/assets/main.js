const REQUEST_TIMEOUT = 5000;
const RETRY_DELAY = 1000;
const SHORTEST_INTERVAL = 100;
/** A tab in the background asks only often enough to keep its title true. */
const HIDDEN_INTERVAL = 5000;

const commands = new Board("commands", COMMAND);
const pools = new Board("pools", POOL);
const collapsers = new Board("collapsers", COLLAPSER);
const changeLog = new ChangeLog();
const filterInput = /** @type {HTMLInputElement} */ (byId("filter"));
const orderInput = /** @type {HTMLSelectElement} */ (byId("order"));

/** When the figures on the page came, by this machine's clock. @type {number | null} */
let lastHeard = null;

/** Asks the page's own address. @param {Record<string, string>} query */
async function request(query) {
  // Not `href`, which may hold a password that `fetch` refuses.
  const address = `${location.origin}${location.pathname}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(REQUEST_TIMEOUT) }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (!response.ok) throw new Error(`the server answers ${response.status}`);
  return response.json().catch(() => {
    throw new Error("the server's answer is unreadable");
  });
}

function showTiles() {
  const boards = [commands, pools, collapsers];
  const filter = filterInput.value.trim().toLowerCase();
  const shown = boards.reduce((count, board) => count + board.show(filter, orderInput.value), 0);
  const isEmpty = boards.every((board) => board.tiles.size === 0);
  byId("empty").hidden = !isEmpty || lastHeard === null;
  byId("no-match").hidden = isEmpty || shown > 0;
  byId("history").hidden = isEmpty;
}

/** It covers every command, so that no filter hides an outage. */
function showSummary() {
  const levels = [...commands.tiles.values()].map((tile) => tile.verdict.level);
  const counts = /** @type {Level[]} */ (Object.keys(SEVERITY))
    .map((level) => ({ level, count: levels.filter((other) => other === level).length }))
    .filter(({ count }) => count > 0);
  setItems(byId("summary"), counts, ({ level, count }) => {
    const item = element("li", `${count} ${level}`);
    item.dataset.level = level;
    return item;
  });
  const worst = counts.find(({ level }) => SEVERITY[level] > SEVERITY.healthy);
  document.title = worst ? `${worst.count} ${worst.level} · Hystrix` : "Hystrix";
}

/** @param {Figures} figures */
function showFigures(figures) {
  lastHeard = Date.now();
  commands.update(figures.commands, figures);
  pools.update(figures.pools, figures);
  collapsers.update(figures.collapsers, figures);
  showTiles();
  showSummary();
  changeLog.add(figures.changes);
  setItems(byId("changes"), changeLog.entries, renderChange);
  byId("warnings").hidden = figures.warnings.length === 0;
  byId("warnings").classList.toggle("stale-configuration", figures.configurationIsStale);
  const count = plural(figures.warnings.length, "configuration warning");
  setText(byId("warning-count"), figures.configurationIsStale ? "The latest configuration is not in force" : count);
  setText(byId("warning-first"), figures.warnings[0] ?? "");
  setItems(byId("warning-list"), figures.warnings, (warning) => element("li", warning));
}

/** @param {Error | null} problem */
function showConnection(problem) {
  document.body.className = problem ? "stale" : "live";
  setText(byId("link"), problem ? "Offline" : "Live");
  byId("offline").hidden = !problem;
  if (!problem) return;
  const age = lastHeard === null ? "" : ` These figures are from ${formatTime(lastHeard)}.`;
  setText(byId("offline"), `Disconnected: ${problem.message}.${age} Trying again…`);
  document.title = "Disconnected · Hystrix";
}

/** Ends the wait between two requests. */
let wake = () => {};

async function watch() {
  for (;;) {
    let delay = RETRY_DELAY;
    try {
      /** @type {Figures} */
      const figures = await request({ part: "figures" });
      showFigures(figures);
      showConnection(null);
      await refreshDetails();
      delay = Math.max(figures.interval, SHORTEST_INTERVAL);
    } catch (problem) {
      showConnection(/** @type {Error} */ (problem));
    }
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, Math.max(delay, document.hidden ? HIDDEN_INTERVAL : 0));
    });
  }
}

setText(byId("host"), location.host);
filterInput.addEventListener("input", showTiles);
orderInput.addEventListener("change", showTiles);
document.addEventListener("visibilitychange", () => wake());
watch();
