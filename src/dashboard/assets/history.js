const REMEMBERED_ENTRIES = 40;

/** The server's list of incidents. A restart empties that, so the page keeps the list of each earlier run. */
class IncidentLog {
  /** @type {Entry[]} */
  #thisRun = [];
  /** @type {Entry[]} */
  #earlierRuns = [];
  #started = 0;

  /** @param {Figures} figures @returns {Entry[]} */
  entries({ incidents, started }) {
    if (started !== this.#started) {
      const cutShort = this.#thisRun.map((entry) => ({ ...entry, isOfEarlierRun: true }));
      this.#earlierRuns = [...cutShort, ...this.#earlierRuns].slice(0, REMEMBERED_ENTRIES);
    }
    const state = this.#earlierRuns.length > 0 ? "restarted" : "started";
    this.#started = started;
    this.#thisRun = [...incidents, { name: "This service", state, time: started }];
    return [...this.#thisRun, ...this.#earlierRuns];
  }
}

/** @param {Entry} entry */
function renderEntry({ name, state, cause, time, failedProbes, end, isOfEarlierRun }) {
  const word = state === "closed" ? "held closed" : state;
  const lasting = isOfEarlierRun ? "until the restart" : "now";
  const span = end ? `for ${formatDuration(end.lasted)}` : lasting;
  const ending = end ? ` · ended at ${formatTime(time + end.lasted)}: ${end.cause}` : "";
  const story = cause ? ` ${span} · ${cause}${describeProbes(failedProbes)}${ending}` : "";
  const what = element("p", element("em", word), story);
  const item = element("li", element("b", shorten(name)), element("time", formatTime(time)), what);
  if (cause && !end && !isOfEarlierRun) item.dataset.state = state;
  return item;
}
