// Puts the server's diagnosis of a command into words, with what its breaker is doing.

/**
 * Worst first. Open and half-open rank alike, so that a probe moves no tile.
 * @type {Record<Level, number>}
 */
const SEVERITY = {
  open: 7,
  "half-open": 7,
  failing: 6,
  overloaded: 5,
  throttled: 4,
  degraded: 3,
  recovered: 2,
  healthy: 1,
  idle: 0,
};

/** @type {Priority[]} */
const PRIORITIES = ["sheddable", "normal", "critical"];

/** @param {Level} level */
function isTrouble(level) {
  return SEVERITY[level] > SEVERITY.recovered;
}

/** A command's rolling counts, as its tile groups them. @param {Counts} counts */
function tally(counts) {
  /** @param {string[]} events */
  const sum = (...events) => events.reduce((total, event) => total + (counts[event] ?? 0), 0);
  return {
    success: sum("SUCCESS"),
    failure: sum("FAILURE"),
    timeout: sum("TIMEOUT"),
    rejected: sum("SEMAPHORE_REJECTED", "THREAD_POOL_REJECTED", "RATE_LIMITED"),
    shortCircuited: sum("SHORT_CIRCUITED"),
    badRequest: sum("BAD_REQUEST"),
    cacheHit: sum("RESPONSE_FROM_CACHE"),
    fallback: sum("FALLBACK_SUCCESS"),
  };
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

/** The symptoms that say more than what a breaker is doing. @type {Partial<Record<Symptom, string>>} */
const EXPLANATIONS = {
  overloaded: "it answers, but more calls come than fit",
  throttled: "it answers, but asks for fewer calls",
  "refused further in": "it passes on the refusals of a command that it calls",
};

/** One line: the condition, how calls go wrong, then what is done about it. @param {Command} command */
function diagnose(command) {
  const line = [command.now.condition, ...particulars(command)].filter(Boolean).join(" · ");
  return line[0].toUpperCase() + line.slice(1);
}

/** @param {Command} command */
function particulars({ now: { condition, symptom, hanging }, circuit, running, observing }) {
  if (circuit.state !== "closed") return [symptom !== "forced open" && symptom, breakerActivity(circuit)];
  if (condition === "recovered") return ["the counts still hold the errors"];
  if (symptom === "hanging") return [`${plural(hanging ?? running, "call")} with no answer`];
  const explanation = symptom && EXPLANATIONS[symptom];
  return explanation ? [explanation] : [symptom, !observing && breakerActivity(circuit)];
}

/** A tile's large figure. A call that hangs has not ended, so no share of errors holds it. @param {Diagnosis} now */
function headline({ condition, symptom, errors, calls, hanging }) {
  if (symptom === "hanging" && hanging) return { share: formatCount(hanging), shareOf: "hanging now" };
  const isRefusal = condition === "overloaded" || condition === "throttled";
  return { share: formatShare(errors, calls), shareOf: isRefusal ? "refused now" : "errors now" };
}

/** The innermost cause comes last. A narrow tile cuts only what is before it. @param {string} chain */
function splitCause(chain) {
  const outerCauses = chain.match(/^.*: /)?.[0] ?? "";
  return { outerCauses, cause: chain.slice(outerCauses.length) };
}

/** @param {Circuit} circuit */
function describeOutage({ outage }) {
  if (!outage) return "";
  const { since, lasted, cause, failedProbes } = outage;
  return `Opened ${formatAge(lasted)} ago, at ${formatTime(since)} · ${cause}${describeProbes(failedProbes)}`;
}

/** @param {Command} command */
function describeExperiment({ experiment }) {
  if (!experiment) return "";
  const { errors, hangs, delays, latency, left } = experiment;
  const faults = [
    errors && `${errors}% errors`,
    hangs && `${hangs}% hangs`,
    delays && `${delays}% delayed by ${formatDuration(latency)}`,
  ];
  return `Experiment: ${faults.filter(Boolean).join(", ")} · ${formatAge(left)} left`;
}

/** Why an adaptive limit is where it is. @param {Command} command */
function describeLimit({ bulkhead }) {
  if (!bulkhead.change) return "";
  const { from, to, cause, time } = bulkhead.change;
  const move = bulkhead.limit === null ? "lifted" : `${to < from ? "lowered" : "raised"} to ${formatCount(to)}`;
  return `Limit ${move} at ${formatTime(time)}: ${cause}`;
}

/** @param {Command} command */
function describeRejections({ rejected }) {
  if (!rejected) return "";
  const counts = PRIORITIES.map((priority) => `${formatCount(rejected[priority])}\u00a0${priority}`);
  return `Rejected since the start: ${counts.join(" · ")}`;
}

/** @param {Command} command */
function describeWaits({ waits }) {
  if (!waits) return "";
  const { now, total, mean } = waits;
  const past = total > 0 ? ` · ${formatCount(total)} waited since the start, ${formatDuration(mean)} on average` : "";
  return `${formatCount(now)} waiting${past}`;
}

/** @param {Command} command */
function describeRateLimit({ rateLimit }) {
  if (!rateLimit) return "";
  const { calls, period, refused } = rateLimit;
  return `Limit of ${plural(calls, "call")} in ${formatDuration(period)} · ${formatCount(refused)} refused since the start`;
}

/** @param {Command} command */
function describeQuota({ quota }) {
  if (!quota) return "";
  const { rate, throttled, refused } = quota;
  const found = rate === null ? "" : `Quota found at ${formatRate(rate)} calls/s · `;
  return `${found}${formatCount(throttled)} throttled and ${formatCount(refused)} held back since the start`;
}

function describeProbes(failed = 0) {
  return failed > 0 ? ` · ${plural(failed, "probe")} failed` : "";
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
function whyClosed({ adaptive, calls, errors, volume, threshold, slow, streak }) {
  const reasons = [];
  if (adaptive) {
    reasons.push("opens only when nothing succeeds");
  } else if (calls < volume) {
    reasons.push(`${calls} of ${volume} calls needed to open`);
  } else {
    reasons.push(`opens at ${threshold}% errors${errors > 0 ? `, now ${formatShare(errors, calls)}` : ""}`);
    if (slow?.count) reasons.push(`opens at ${slow.limit}% slow, now ${formatShare(slow.count, calls)}`);
  }
  if (streak?.count) reasons.push(`${streak.count} of ${streak.limit} errors in a row`);
  return reasons.join(" · ");
}
