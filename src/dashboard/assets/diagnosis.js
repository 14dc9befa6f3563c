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

/** Short circuits are the symptom, so any other error is named first. @param {Counts} counts */
function mainError(counts) {
  const { failure, timeout, rejected, shortCircuited } = tally(counts).rows;
  const most = Math.max(failure, timeout, rejected);
  if (most === 0) return shortCircuited > 0 ? "errors: refused" : "errors";
  if (most === timeout) return "errors: timeouts";
  return most === failure ? "errors: failures" : "errors: rejections";
}

/** The events that have no row on a tile. */
const RARE_EVENTS = {
  FALLBACK_STALE: "stale answers",
  FALLBACK_FAILURE: "fallbacks failed",
  FALLBACK_REJECTION: "fallbacks rejected",
  FALLBACK_MISSING: "without fallback",
  RETRY: "retries",
  RETRY_DENIED: "retries denied",
  DEADLINE_EXCEEDED: "past the caller's deadline",
  CANCELLED: "cancelled",
  COLLAPSED: "keys collapsed",
};

/** @param {Counts} counts */
function rareEvents(counts) {
  const notes = Object.entries(RARE_EVENTS).flatMap(([event, words]) => {
    const count = counts[event];
    return count ? [`${words}: ${formatCount(count)}`.replaceAll(" ", "\u00a0")] : [];
  });
  return notes.join(" · ");
}

/** @param {Circuit} circuit */
function circuitLabel({ state, held }) {
  if (held === "disabled") return "No breaker";
  return held ? `Forced ${state}` : state;
}

/** @param {Circuit} circuit */
function circuitStatus(circuit) {
  const { state, held, probe } = circuit;
  if (held === "disabled") return "The breaker is disabled: all calls pass";
  if (held) return state === "open" ? "Refuses all calls, with no probes" : "Admits all calls, whatever the errors";
  if (!probe) return whyClosed(circuit);
  if (state === "half-open") return `Probing: ${probe.passed} of ${probe.needed} needed to close`;
  const next = probe.wait > 0 ? `Next probe in ${(probe.wait / 1000).toFixed(1)} s` : "The next call is a probe";
  return `${next} · ${probe.cause}`;
}

/** @param {Circuit} circuit */
function whyClosed({ calls, errors, volume, threshold, slow, streak }) {
  const reasons = [];
  if (calls < volume) {
    reasons.push(`${calls} of ${volume} calls needed to open`);
  } else {
    reasons.push(`Breaker sees ${formatShare(errors, calls)} errors, opens at ${threshold}%`);
    if (slow?.count) reasons.push(`${formatShare(slow.count, calls)} slow, opens at ${slow.limit}%`);
  }
  if (streak?.count) reasons.push(`${streak.count} of ${streak.limit} errors in a row`);
  return reasons.join(" · ");
}
