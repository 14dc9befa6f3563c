// Says in words what is wrong with a command, and what its breaker is doing.

/** @typedef {"open" | "half-open" | "failing" | "degraded" | "healthy" | "idle"} Level */

/**
 * Worst first. Open and half-open rank alike, so that a probe moves no tile.
 * @type {Record<Level, number>}
 */
const SEVERITY = { open: 4, "half-open": 4, failing: 3, degraded: 2, healthy: 1, idle: 0 };
const FAILING_PERCENT = 25;
const DEGRADED_PERCENT = 2;

/** @param {number} errors @param {number} calls @returns {Level} */
function levelOf(errors, calls) {
  const percent = percentage(errors, calls);
  if (percent >= FAILING_PERCENT) return "failing";
  if (percent >= DEGRADED_PERCENT) return "degraded";
  return calls > 0 ? "healthy" : "idle";
}

/** A command's rolling counts, as its tile groups them. @param {Counts} counts */
function tally(counts) {
  /** @param {string[]} events */
  const sum = (...events) => events.reduce((total, event) => total + (counts[event] ?? 0), 0);
  const rows = {
    success: sum("SUCCESS"),
    failure: sum("FAILURE"),
    timeout: sum("TIMEOUT"),
    rejected: sum("SEMAPHORE_REJECTED", "THREAD_POOL_REJECTED"),
    shortCircuited: sum("SHORT_CIRCUITED"),
    badRequest: sum("BAD_REQUEST"),
    cacheHit: sum("RESPONSE_FROM_CACHE"),
    fallback: sum("FALLBACK_SUCCESS"),
  };
  const errors = rows.failure + rows.timeout + rows.rejected + rows.shortCircuited;
  // The other outcomes say nothing about the dependency, and would only dilute its errors.
  const judged = errors + rows.success;
  const calls = judged + rows.badRequest + rows.cacheHit + sum("CANCELLED", "DEADLINE_EXCEEDED");
  return { rows, errors, judged, calls };
}

const BULKHEAD_FULL = "Bulkhead full";

/** How calls go wrong. Short circuits are only the consequence. @param {Counts} counts */
function symptom(counts) {
  const { rows, judged } = tally(counts);
  // A hung dependency fills its bulkhead too, so rejections lead only while most calls that run succeed.
  const ownErrors = Math.max(rows.failure, rows.timeout);
  const most = rows.failure + rows.timeout > rows.success ? ownErrors : Math.max(ownErrors, rows.rejected);
  if (most === 0) return null;
  if (most <= rows.success && percentage(most, judged - rows.shortCircuited) < DEGRADED_PERCENT) return null;
  if (most === rows.timeout) return "Timing out";
  return most === rows.failure ? "Failing" : BULKHEAD_FULL;
}

/** The events that have no row on a tile. */
const RARE_EVENTS = {
  FALLBACK_STALE: "answered stale",
  FALLBACK_FAILURE: "failed in fallback",
  FALLBACK_REJECTION: "refused a fallback",
  FALLBACK_MISSING: "had no fallback",
  RETRY: "retried",
  RETRY_DENIED: "denied a retry",
  DEADLINE_EXCEEDED: "past the caller's deadline",
  CANCELLED: "cancelled",
  COLLAPSED: "collapsed into batches",
};

/** @param {Counts} counts */
function rareEvents(counts) {
  const notes = Object.entries(RARE_EVENTS).flatMap(([event, words]) => {
    const count = counts[event];
    return count ? [`${formatCount(count)} ${words}`.replaceAll(" ", "\u00a0")] : [];
  });
  return notes.join(" · ");
}

/** @param {Circuit} circuit */
function circuitLabel({ state, held }) {
  if (held === "disabled") return "No breaker";
  return held ? `Forced ${state}` : state;
}

/** One line: how calls go wrong, then what the breaker does about it. @param {Command} command */
function diagnose({ circuit, counts }) {
  const isRecovering = circuit.state === "closed" && circuit.errors === 0 && Boolean(counts.SHORT_CIRCUITED);
  const cause = circuit.state === "open" ? circuit.probe?.cause : null;
  const problem = isRecovering ? "Recovered" : (symptom(counts) ?? cause);
  const ignoresRejections = problem === BULKHEAD_FULL && circuit.errors === 0 && !circuit.held && !circuit.probe;
  const reaction = ignoresRejections ? "rejections alone do not open it" : breakerActivity(circuit);
  const line = problem ? `${problem} · ${reaction}` : reaction;
  return line[0].toUpperCase() + line.slice(1);
}

/** @param {Circuit} circuit */
function breakerActivity(circuit) {
  const { state, held, probe } = circuit;
  if (held) return state === "open" ? "refuses every call, with no probes" : "admits every call";
  if (!probe) return whyClosed(circuit);
  if (state === "half-open") return `probing, ${probe.passed} of ${probe.needed} passed`;
  return probe.wait > 0 ? `next probe in ${formatDuration(probe.wait)}` : "the next call is a probe";
}

/** @param {Circuit} circuit */
function whyClosed({ calls, errors, volume, threshold, slow, streak }) {
  const reasons = [];
  if (calls < volume) {
    reasons.push(`${calls} of ${volume} calls needed to open`);
  } else {
    reasons.push(`opens at ${threshold}% errors${errors > 0 ? `, now ${formatShare(errors, calls)}` : ""}`);
    if (slow?.count) reasons.push(`opens at ${slow.limit}% slow, now ${formatShare(slow.count, calls)}`);
  }
  if (streak?.count) reasons.push(`${streak.count} of ${streak.limit} errors in a row`);
  return reasons.join(" · ");
}
