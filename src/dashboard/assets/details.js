// The panel that a tile opens, with its settings and history.

const detailsPanel = /** @type {HTMLDialogElement} */ (byId("details"));
/** @type {{ kind: string, name: string } | null} */
let detailed = null;

/** @param {string} kind @param {string} name */
function openDetails(kind, name) {
  detailed = { kind, name };
  setText(byId("details-name"), name);
  showDetails({ settings: [], note: "Loading…" });
  detailsPanel.showModal();
  refreshDetails();
}

async function refreshDetails() {
  const asked = detailed;
  if (!asked || !detailsPanel.open) return;
  /** @type {Details} */
  const details = await request({ part: "details", ...asked }).catch((/** @type {Error} */ error) => ({
    settings: [],
    note: `No details: ${error.message}.`,
  }));
  if (asked === detailed) showDetails(details);
}

/** @param {Details} details */
function showDetails({ settings, note = "", totals = {}, changes = [] }) {
  setText(byId("details-note"), note);
  fillSection("details-changes", changes, renderChange);
  fillSection("details-totals", Object.entries(totals), ([event, count = 0]) =>
    element("li", element("span", event.toLowerCase().replaceAll("_", " ")), GROUPED.format(count)),
  );
  // What someone chose comes before what nobody did.
  const isBuiltIn = (/** @type {{ source: string }} */ setting) => setting.source === "built-in";
  const ordered = [...settings].sort((a, b) => Number(isBuiltIn(a)) - Number(isBuiltIn(b)));
  fillSection("details-settings", ordered, (setting) => {
    const cells = [setting.property, setting.value || "–", setting.source];
    const row = element("tr", ...cells.map((text) => element("td", text)));
    row.classList.toggle("built-in", isBuiltIn(setting));
    return row;
  });
}

/** @template T @param {string} id @param {T[]} items @param {(item: T) => Node} render */
function fillSection(id, items, render) {
  setItems(byId(id), items, render);
  byId(id).closest("section")?.toggleAttribute("hidden", items.length === 0);
}

byId("details-close").addEventListener("click", () => detailsPanel.close());
detailsPanel.addEventListener("click", (event) => {
  const isOnBackdrop = event.target === detailsPanel && event.offsetX < 0;
  if (isOnBackdrop) detailsPanel.close();
});
