const SHORTEST_INTERVAL = 100;
/** It asks this often however long the tick is, to notice a shorter one or a server that is gone. */
const LONGEST_INTERVAL = 1000;
/** A tab in the background asks only often enough to keep its title true. */
const HIDDEN_INTERVAL = 5000;

const commands = new Board("commands", COMMAND);
const pools = new Board("pools", POOL);
const collapsers = new Board("collapsers", COLLAPSER);
const incidentLog = new IncidentLog();
const filterInput = /** @type {HTMLInputElement} */ (byId("filter"));
const orderInput = /** @type {HTMLSelectElement} */ (byId("order"));

/** @type {Figures | null} */
let shownFigures = null;

function showTiles() {
  const boards = [commands, pools, collapsers];
  const filter = filterInput.value.trim().toLowerCase();
  const shown = boards.reduce((count, board) => count + board.show(filter, orderInput.value), 0);
  const isEmpty = boards.every((board) => board.tiles.size === 0);
  byId("empty").hidden = !isEmpty || shownFigures === null;
  byId("no-match").hidden = isEmpty || shown > 0;
  byId("history").hidden = shownFigures === null;
}

/** It covers every command, and any collapser in trouble, so that no filter hides an outage. */
function showSummary() {
  const levelsOf = (/** @type {Subject[]} */ subjects = []) => subjects.map(({ now }) => now.condition);
  const levels = [...levelsOf(shownFigures?.commands), ...levelsOf(shownFigures?.collapsers).filter(isTrouble)];
  const counts = /** @type {Level[]} */ (Object.keys(SEVERITY))
    .map((level) => ({ level, count: levels.filter((other) => other === level).length }))
    .filter(({ count }) => count > 0);
  const items = counts.map(({ level, count }) => [String(level), `${count} ${level}`]);
  const experiments = shownFigures?.commands.filter(({ experiment }) => experiment).length;
  if (experiments) items.push(["experiment", plural(experiments, "experiment")]);
  setItems(byId("summary"), items, ([level, text]) => {
    const item = element("li", text);
    item.dataset.level = level;
    return item;
  });
  const worst = counts.find(({ level }) => isTrouble(level));
  const news = disconnection ? "Disconnected" : worst && `${worst.count} ${worst.level}`;
  document.title = news ? `${news} · Hystrix` : "Hystrix";
}

/** @param {Figures} figures */
function showFigures(figures) {
  shownFigures = figures;
  commands.update(figures.commands, figures);
  pools.update(figures.pools, figures);
  collapsers.update(figures.collapsers, figures);
  showTiles();
  setItems(byId("changes"), incidentLog.entries(figures), renderEntry);
  showObserving(figures);
  byId("warnings").hidden = figures.warnings.length === 0;
  byId("warnings").classList.toggle("stale-configuration", figures.configurationIsStale);
  const count = plural(figures.warnings.length, "configuration warning");
  setText(byId("warning-count"), figures.configurationIsStale ? "The latest configuration is not in force" : count);
  setText(byId("warning-first"), figures.warnings[0] ?? "");
  setItems(byId("warning-list"), figures.warnings, (warning) => element("li", warning));
}

/** Ends the wait between two requests. */
let wake = () => {};

async function watch() {
  for (;;) {
    const figures = await fetchFigures(shownFigures?.time ?? 0);
    if (figures) showFigures(figures);
    showSummary();
    showFreshness();
    if (figures) await refreshDetails();
    const interval = disconnection ? Infinity : (shownFigures?.interval ?? Infinity);
    const delay = Math.min(Math.max(interval, SHORTEST_INTERVAL), LONGEST_INTERVAL);
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, Math.max(delay, document.hidden ? HIDDEN_INTERVAL : 0));
    });
  }
}

function changeView() {
  writeAddress({ filter: filterInput.value, order: orderInput.selectedIndex > 0 ? orderInput.value : "" });
  showTiles();
  scrollTo(0, 0);
}

function followAddress() {
  const { filter = "", order, kind, name } = Object.fromEntries(readAddress());
  filterInput.value = filter;
  orderInput.selectedIndex = Math.max([...orderInput.options].findIndex(({ value }) => value === order), 0);
  showTiles();
  if (kind && name) openDetails(kind, name);
  else detailsPanel.close();
}

// On a narrow screen the history is above the tiles, so it begins folded.
const narrowScreen = matchMedia("(max-width: 60rem)");
const foldHistory = () => byId("history-fold").toggleAttribute("open", !narrowScreen.matches);
narrowScreen.addEventListener("change", foldHistory);
foldHistory();

setText(byId("host"), location.host);
filterInput.addEventListener("input", changeView);
orderInput.addEventListener("change", changeView);
// A browser gives the focus back to what opened the panel, and after a reload or a link nothing did.
detailsPanel.addEventListener("close", () => {
  if (detailsPanel.open || !detailed) return;
  const board = [commands, pools, collapsers].find(({ kind }) => kind.name === detailed?.kind);
  const tile = board?.tiles.get(detailed.name);
  (tile?.node.isConnected ? tile : filterInput).focus();
});
addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", () => wake());
followAddress();
watch();
