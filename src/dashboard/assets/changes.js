const REMEMBERED_CHANGES = 40;

/** Openings, closings and restarts. A server forgets all but the last few, so the page keeps what it has seen. */
class ChangeLog {
  /** Newest first. @type {Change[]} */
  entries = [];

  /** @param {Figures} figures */
  add({ changes, started }) {
    const starts = this.entries.filter(({ to }) => to === "started" || to === "restarted");
    const isKnown = starts.some(({ time }) => time === started);
    /** @type {Change} */
    const start = { name: "This service", to: starts.length > 0 ? "restarted" : "started", time: started };
    const fresh = [...changes, ...(isKnown ? [] : [start])].filter((change) => {
      const known = this.entries.find((entry) => isSameChange(entry, change));
      if (known) known.failedProbes = Math.max(known.failedProbes ?? 0, change.failedProbes ?? 0);
      return !known;
    });
    const all = [...fresh, ...this.entries].sort((a, b) => b.time - a.time);
    // The newest start is always kept, so that the next one is recognized as a restart.
    const newestStart = all.find(({ name, cause }) => name === start.name && !cause);
    this.entries = all.filter((entry, index) => index < REMEMBERED_CHANGES || entry === newestStart);
  }
}

/** An outage and its opening are timed a moment apart. @param {Change} a @param {Change} b */
function isSameChange(a, b) {
  return a.name === b.name && a.to === b.to && Math.abs(a.time - b.time) <= 1;
}

/** @param {Change} change */
function renderChange({ name, to, cause, time, failedProbes }) {
  const what = element("p", element("em", to), cause ? ` · ${cause}` : "", describeProbes(failedProbes));
  const item = element("li", element("b", shorten(name)), element("time", formatTime(time)), what);
  item.dataset.state = to;
  return item;
}
