// The panel that a tile opens, with its errors, history and settings.

const detailsPanel = /** @type {HTMLDialogElement} */ (byId("details"));
/** @type {{ kind: string, name: string } | null} */
let detailed = null;
/** The last details of each tile that was opened. They may say why the server is gone. @type {Map<string, Details>} */
const lastDetails = new Map();
const REMEMBERED_DETAILS = 50;

/** @param {string} kind @param {string} name */
function openDetails(kind, name) {
  detailed = { kind, name };
  writeAddress(detailed, true);
  setText(byId("details-name"), shorten(name));
  setText(byId("details-key"), name);
  byId("details-whole-key").hidden = shorten(name) === name;
  detailsPanel.setAttribute("aria-label", name);
  // The offline notice moves into the panel, which hides the rest of the page, also from screen readers.
  detailsPanel.append(byId("offline"));
  showDetails({ settings: [], ...lastDetails.get(`${kind} ${name}`), note: "Loading…" });
  if (!detailsPanel.open) detailsPanel.showModal();
  // Keys scroll whatever has the focus.
  detailsPanel.focus();
  refreshDetails();
}

async function refreshDetails() {
  const asked = detailed;
  if (!asked || !detailsPanel.open) return;
  const answer = await request({ part: "details", ...asked }).catch((/** @type {Error} */ error) => error);
  if (asked !== detailed) return;
  detailsPanel.classList.toggle("stale", answer instanceof Error);
  if (answer instanceof Error) return setText(byId("details-note"), `Not up to date: ${answer.message}.`);
  showDetails(answer.body);
  const key = `${asked.kind} ${asked.name}`;
  lastDetails.delete(key);
  lastDetails.set(key, answer.body);
  if (lastDetails.size > REMEMBERED_DETAILS) lastDetails.delete([...lastDetails.keys()][0]);
}

/** @param {Details} details */
function showDetails({ settings, note = "", errors = [], replicas = [], totals = {}, incidents = [] }) {
  setText(byId("details-note"), note);
  fillSection("details-errors", errors, renderError);
  fillSection("details-replicas", replicas, renderReplica);
  fillSection("details-changes", incidents, renderEntry);
  fillSection("details-totals", Object.entries(totals), ([event, count = 0]) =>
    element("li", element("span", formatEvent(event)), GROUPED.format(count)),
  );
  // Settings that someone chose come before the built-in ones.
  const isBuiltIn = (/** @type {{ source: string }} */ setting) => setting.source === "built-in";
  const ordered = [...settings].sort((a, b) => Number(isBuiltIn(a)) - Number(isBuiltIn(b)));
  fillSection("details-settings", ordered, (setting) => {
    const cells = [setting.property, setting.value || "–", setting.source];
    const row = element("tr", ...cells.map((text) => element("td", text)));
    row.classList.toggle("built-in", isBuiltIn(setting));
    return row;
  });
}

/** @param {Replica} replica */
function renderReplica({ address, state, share, latency, running }) {
  const time = latency === null ? "–" : formatDuration(latency);
  const cells = [address, state, formatShare(share, 1), time, formatCount(running)];
  const row = element("tr", ...cells.map((text) => element("td", text)));
  row.classList.toggle("left-out", state !== "in use");
  return row;
}

/** @param {RecentError} error */
function renderError({ event, cause, count, first, last }) {
  const when = count > 1 ? `from ${formatTime(first)} to ${formatTime(last)}` : `at ${formatTime(last)}`;
  const heading = element("p", element("b", `${GROUPED.format(count)} × ${formatEvent(event)}`), ` ${when}`);
  return element("li", heading, element("code", cause));
}

/** @template T @param {string} id @param {T[]} items @param {(item: T) => Node} render */
function fillSection(id, items, render) {
  setItems(byId(id), items, render);
  byId(id).closest("section")?.toggleAttribute("hidden", items.length === 0);
}

byId("details-close").addEventListener("click", () => detailsPanel.close());
detailsPanel.addEventListener("close", () => {
  if (detailsPanel.open) return;
  // Opening it was a step in the browser's history, unless a link led straight to it.
  if (history.state?.isStep) history.back();
  else writeAddress({ kind: "", name: "" });
  document.body.append(byId("offline"));
});
detailsPanel.addEventListener("click", (event) => {
  const isOnBackdrop = event.target === detailsPanel && event.offsetX < 0;
  if (isOnBackdrop) detailsPanel.close();
});
