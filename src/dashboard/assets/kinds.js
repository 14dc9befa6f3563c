// What the tiles of commands, pools and collapsers each show.

/**
 * @typedef {object} Verdict What a tile is sorted by, whether or not it is on the screen.
 * @property {Level} level
 * @property {string} badge
 * @property {number} errorPercent
 * @property {number} calls In the rolling window.
 * @property {Command["latency"]} [latency]
 */

/**
 * @template {Subject} T
 * @typedef {object} Kind
 * @property {string} name
 * @property {string[]} templates
 * @property {(subject: T) => Verdict} judge
 * @property {(tile: Tile, subject: T, figures: Figures) => void} paint
 */

/** @type {Kind<Command>} */
const COMMAND = {
  name: "command",
  templates: ["command", "meter"],

  judge({ counts, circuit, running, latency }) {
    const { errors, judged, calls } = tally(counts);
    let level = circuit.state === "closed" ? levelOf(errors, judged) : circuit.state;
    if (level === "idle" && calls + running > 0) level = "healthy";
    return { level, badge: circuitLabel(circuit), errorPercent: percentage(errors, judged), calls, latency };
  },

  paint(tile, command, figures) {
    const { counts, latency } = command;
    const { rows, errors, judged } = tally(counts);
    tile.write({
      status: diagnose(command),
      share: formatShare(errors, judged),
      notes: rareEvents(counts),
    });
    tile.count(rows);
    for (const figure of /** @type {const} */ (["mean", "p50", "p90", "p99", "p995"])) {
      tile.write({ [figure]: latency ? formatDuration(latency[figure]) : "–" });
    }
    const pool = figures.pools.find(({ name }) => name === command.pool);
    if (pool) tile.meter(`Pool ${pool.name}`, pool.active, pool.peak, pool.limit);
    else tile.meter(command.adaptive ? "Adaptive limit" : "Semaphore", command.permits, command.peak, command.limit);
  },
};

/** @type {Kind<Pool>} */
const POOL = {
  name: "pool",
  templates: ["pool", "meter"],

  judge({ executed, rejected, active, limit, queued }) {
    const calls = executed + rejected;
    let level = levelOf(rejected, calls + active);
    if (level === "healthy" && queued > 0) level = "degraded";
    return { level, badge: active >= limit ? "Full" : "", errorPercent: percentage(rejected, calls), calls };
  },

  paint(tile, pool, figures) {
    const { executed, rejected, threads, queued, queueLimit } = pool;
    const users = figures.commands.filter((command) => command.pool === pool.name);
    tile.write({
      status: users.length === 1 ? `Runs ${users[0].name}` : `Runs ${plural(users.length, "command")}`,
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

  judge({ keys, cacheHits, rejected }) {
    const calls = keys + cacheHits + rejected;
    return { level: levelOf(rejected, calls), badge: "", errorPercent: percentage(rejected, calls), calls };
  },

  paint(tile, { keys, batches, cacheHits, rejected, pending, largest }) {
    tile.write({
      status: `${plural(pending, "key")} waiting`,
      share: batches > 0 ? formatRate(keys / batches) : "–",
      shareOf: "keys a batch",
      rateOf: "keys/s",
    });
    tile.count({ keys, batches, cacheHit: cacheHits, largest, rejected });
  },
};
