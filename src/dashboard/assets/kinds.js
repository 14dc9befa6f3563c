// What the tiles of commands, pools and collapsers each show.

/**
 * @template {Subject} T
 * @typedef {object} Kind
 * @property {string} name
 * @property {string[]} templates
 * @property {(subject: T) => string} badge
 * @property {(tile: Tile, subject: T) => void} paint
 */

/** @type {Kind<Command>} */
const COMMAND = {
  name: "command",
  templates: ["command", "meter"],

  badge: ({ circuit, observing }) => (observing ? "Observing" : circuitLabel(circuit)),

  paint(tile, command) {
    const { now, counts, latency } = command;
    tile.write({
      experiment: describeExperiment(command),
      wouldHave: describeWouldHave(command),
      suggestion: describeSuggestion(command),
      status: diagnose(command),
      outage: describeOutage(command.circuit),
      ...splitCause(now.cause ?? ""),
      ...headline(now),
      notes: rareEvents(counts),
      limitChange: describeLimit(command),
      priorities: describeRejections(command),
      replicas: describeReplicas(command),
      waits: describeWaits(command),
      rateLimit: describeRateLimit(command),
      quota: describeQuota(command),
    });
    tile.count(tally(counts));
    for (const figure of /** @type {const} */ (["mean", "p50", "p90", "p99", "p995"])) {
      tile.write({ [figure]: latency ? formatDuration(latency[figure]) : "–" });
    }
    tile.meter(command.bulkhead);
    if (command.observing) tile.write({ meterName: "No limit", meterText: `${command.running} running` });
  },
};

/** @type {Kind<Pool>} */
const POOL = {
  name: "pool",
  templates: ["pool", "meter"],

  badge: ({ active, limit }) => (active >= limit ? "Full" : ""),

  paint(tile, pool) {
    const { executed, rejected, threads, queued, queueLimit, users, firstUser } = pool;
    tile.write({
      status: `Runs ${users === 1 ? shorten(firstUser ?? "") : plural(users, "command")}`,
      share: formatShare(rejected, executed + rejected),
      shareOf: "rejected",
      queued: queueLimit > 0 ? `${formatCount(queued)} of ${formatCount(queueLimit)}` : "no queue",
    });
    tile.count({ executed, rejected, threads });
    tile.meter({ name: "Active", used: pool.active, peak: pool.peak, limit: pool.limit });
  },
};

/** @type {Kind<Collapser>} */
const COLLAPSER = {
  name: "collapser",
  templates: ["collapser"],

  badge: ({ now }) => (now.symptom ? "Full" : ""),

  paint(tile, { now, keys, batches, cacheHits, rejected, pending, largest }) {
    const refusing = now.symptom ? `Overloaded · ${formatShare(now.errors, now.calls)} of lookups refused · ` : "";
    tile.write({
      status: `${refusing}${plural(pending, "key")} waiting`,
      share: batches > 0 ? formatRate(keys / batches) : "–",
      shareOf: "keys a batch",
      rateOf: "keys/s",
    });
    tile.count({ keys, batches, cacheHit: cacheHits, largest, rejected });
  },
};

/** @param {Command} command */
function describeReplicas({ replicas }) {
  const counts = Object.entries(replicas ?? {}).map(([state, count]) => `${formatCount(count)} ${state}`);
  return replicas ? `Replicas: ${counts.join(", ")}` : "";
}
