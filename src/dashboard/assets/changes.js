const REMEMBERED_CHANGES = 40;

/**
 * Changes of state, newest first. A breaker remembers only its last few, and an outage's probes soon
 * push out its beginning, so the page keeps what it has seen and folds failed probes into one entry.
 */
class ChangeLog {
  /** @type {(Change & { times: number })[]} */
  entries = [];
  /** @type {Change[]} */
  #previous = [];

  /** @param {Change[]} changes Newest first. */
  add(changes) {
    const seen = new Set(this.#previous.map((change) => JSON.stringify(change)));
    const newest = this.#previous[0]?.time ?? 0;
    const fresh = changes.filter((change) => change.time >= newest && !seen.has(JSON.stringify(change)));
    this.#previous = changes;
    for (const change of fresh.reverse()) {
      const isReopening = change.to === "open" && this.#takeLatest(change.name, ({ to }) => to === "half-open");
      const repeated = isReopening ? this.#takeLatest(change.name, ({ cause }) => cause === change.cause) : null;
      this.entries.unshift({ ...change, times: (repeated?.times ?? 0) + 1 });
    }
    this.entries.splice(REMEMBERED_CHANGES);
  }

  /** @param {string} name @param {(change: Change) => boolean} matches */
  #takeLatest(name, matches) {
    const index = this.entries.findIndex((entry) => entry.name === name);
    return index >= 0 && matches(this.entries[index]) ? this.entries.splice(index, 1)[0] : null;
  }
}

/** @param {Change & { times?: number }} change */
function renderChange({ name, to, cause, time, times = 1 }) {
  const what = element("p", element("em", to), ` · ${cause}${times > 1 ? ` ×${times}` : ""}`);
  const item = element("li", element("b", name), element("time", formatTime(time)), what);
  item.dataset.state = to;
  return item;
}
