// What the tiles of commands, pools and collapsers each show.

/**
 * @template {Subject} T
 * @typedef {object} Kind
 * @property {string} name
 * @property {string[]} templates
 * @property {(subject: T) => string} badge
 * @property {(tile: Tile, subject: T, figures: Figures) => void} paint
 */

/** @type {Kind<Command>} */
const COMMAND = {
  name: "command",
  templates: ["command", "meter"],

  badge: ({ circuit }) => circuitLabel(circuit),

  paint(tile, command, figures) {
    const { now, counts, latency } = command;
    tile.write({
      experiment: describeExperiment(command),
      status: diagnose(command),
      outage: describeOutage(command.circuit),
      ...splitCause(now.cause ?? ""),
      ...headline(now),
      notes: rareEvents(counts),
      limitChange: describeLimit(command),
      priorities: describeRejections(command),
    });
    tile.count(tally(counts));
    for (const figure of /** @type {const} */ (["mean", "p50", "p90", "p99", "p995"])) {
      tile.write({ [figure]: latency ? formatDuration(latency[figure]) : "–" });
    }
    const pool = figures.pools.find(({ name }) => name === command.pool);
    if (pool) tile.meter(`Pool ${pool.name}`, pool.active, pool.peak, pool.limit);
    else if (command.adaptive?.isLifted) tile.meter("Adaptive limit", command.permits, command.peak, null);
    else tile.meter(command.adaptive ? "Adaptive limit" : "Fixed limit", command.permits, command.peak, command.limit);
  },
};

/** @type {Kind<Pool>} */
const POOL = {
  name: "pool",
  templates: ["pool", "meter"],

  badge: ({ active, limit }) => (active >= limit ? "Full" : ""),

  paint(tile, pool, figures) {
    const { executed, rejected, threads, queued, queueLimit } = pool;
    const users = figures.commands.filter((command) => command.pool === pool.name);
    tile.write({
      status: users.length === 1 ? `Runs ${shorten(users[0].name)}` : `Runs ${plural(users.length, "command")}`,
      share: formatShare(rejected, executed + rejected),
      shareOf: "rejected",
      queued: queueLimit > 0 ? `${queued} of ${formatCount(queueLimit)}` : "no queue",
    });
    tile.count({ executed, rejected, threads });
    tile.meter("Active", pool.active, pool.peak, pool.limit);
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
