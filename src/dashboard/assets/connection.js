// Asks the server, and says how fresh its figures are.

const REQUEST_TIMEOUT = 5000;
/** Figures older than this are not called live. */
const LIVE_AGE = 3000;

/** When the figures on the page were taken, by this machine's clock. @type {number | null} */
let figuresTaken = null;
/** Why the last request for figures failed. @type {Error | null} */
let disconnection = null;

/** Asks the page's own address. The body is `null` if nothing is new. @param {Record<string, string>} query */
async function request(query) {
  // Not `href`, which may hold a password that `fetch` refuses.
  const address = `${location.origin}${location.pathname}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(REQUEST_TIMEOUT) }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.status === 404 && query.part === "details") {
    throw new Error("the service has not used this key since it started, or has dropped it as idle");
  }
  if (!response.ok) throw new Error(`the server answers ${response.status}`);
  const age = Number(response.headers.get("age")) * 1000;
  if (response.status === 204) return { age, body: null };
  const body = await response.json().catch(() => {
    throw new Error("the server's answer is unreadable");
  });
  return { age, body };
}

/** The figures, unless they are still those of `shown`. @param {number} shown @returns {Promise<Figures | null>} */
async function fetchFigures(shown) {
  try {
    const { age, body } = await request({ part: "figures", shown: String(shown) });
    if (body) figuresTaken = Date.now() - age;
    disconnection = null;
    return body;
  } catch (problem) {
    disconnection = /** @type {Error} */ (problem);
    return null;
  }
}

function showFreshness() {
  if (figuresTaken === null && !disconnection) return;
  const age = Date.now() - (figuresTaken ?? 0);
  const isLive = !disconnection && age < LIVE_AGE;
  document.body.classList.toggle("live", isLive);
  document.body.classList.toggle("stale", Boolean(disconnection));
  setText(byId("link"), disconnection ? "Offline" : isLive ? "Live" : `${formatAge(age)} old`);
  byId("offline").hidden = !disconnection;
  if (!disconnection) return;
  const taken = figuresTaken === null ? "" : ` These figures are from ${formatTime(figuresTaken)}.`;
  setText(byId("offline"), `Disconnected: ${disconnection.message}.${taken} Trying again…`);
}

setInterval(showFreshness, 1000);
