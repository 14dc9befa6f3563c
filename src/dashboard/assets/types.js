// What `figures.rs`, `tiles.rs` and `history.rs` send. Times are in milliseconds. Only the type checker reads this file.

/**
 * @typedef {object} Figures
 * @property {number} time
 * @property {number} started Tells one run of the service from the next.
 * @property {number} interval
 * @property {string[]} warnings
 * @property {boolean} configurationIsStale The first warnings then say why.
 * @property {string} suggestedProperties
 * @property {Entry[]} incidents
 * @property {Command[]} commands
 * @property {Pool[]} pools
 * @property {Collapser[]} collapsers
 */

/**
 * @typedef {object} Subject Whatever has a tile.
 * @property {string} name
 * @property {string} [group]
 * @property {Diagnosis} now
 * @property {{ errors: number, hangs: number, delays: number, latency: number, left: number }} [experiment]
 * @property {Record<LatencyFigure, number> | null} [latency]
 * @property {number} total
 * @property {number} totalErrors
 */

/**
 * @typedef {object} Diagnosis
 * @property {Level} condition
 * @property {Symptom} [symptom]
 * @property {string} [cause] The words of a recent error.
 * @property {number} calls
 * @property {number} errors
 * @property {number} [hanging] Calls that have not ended, and so are not among the others.
 */

/**
 * @typedef {"open" | "half-open" | "failing" | "overloaded" | "throttled" | "degraded" | "recovered" | "healthy"
 *   | "idle"} Level
 * @typedef {"errors" | "timing out" | "hanging" | "overloaded" | "slow" | "forced open" | "throttled"
 *   | "refused further in"} Symptom
 */
/** @typedef {{ name: string, used: number, peak: number, limit: number | null, change?: LimitChange }} Bulkhead */
/** @typedef {{ event: string, cause: string, count: number, first: number, last: number }} RecentError */
/** @typedef {Record<string, number | undefined>} Counts By event name. Zeros are left out. */
/** @typedef {"sheddable" | "normal" | "critical"} Priority */
/** @typedef {{ from: number, to: number, cause: string, time: number }} LimitChange */
/** @typedef {"mean" | "p50" | "p90" | "p99" | "p995"} LatencyFigure */
/** @typedef {{ address: string, state: string, share: number, latency: number | null, running: number }} Replica */
/** @typedef {{ timeout: number, calls: number, tooFew: boolean }} Suggestion */
/** @typedef {"closed" | "open" | "half-open"} CircuitState */

/**
 * @typedef {object} Entry An incident, or a start of the service.
 * @property {string} name
 * @property {"open" | "closed" | "started" | "restarted"} state The page adds the last two.
 * @property {number} time
 * @property {string} [cause]
 * @property {number} [failedProbes]
 * @property {{ lasted: number, cause: string } | null} [end]
 * @property {boolean} [isOfEarlierRun] The page adds this.
 */

/**
 * @typedef {Subject & {
 *   counts: Counts,
 *   running: number,
 *   bulkhead: Bulkhead,
 *   rejected?: Record<Priority, number>,
 *   replicas?: Record<string, number>,
 *   rateLimit?: { calls: number, period: number, refused: number },
 *   quota?: { rate: number | null, throttled: number, refused: number },
 *   waits?: { now: number, total: number, mean: number },
 *   observing?: { calls: number, wouldHave: Counts, suggestion: Suggestion | null },
 *   circuit: Circuit,
 * }} Command
 */

/**
 * @typedef {object} Circuit
 * @property {CircuitState} state
 * @property {number} calls
 * @property {number} errors
 * @property {number} volume
 * @property {number} threshold
 * @property {"forced" | "disabled"} [held]
 * @property {true} [adaptive]
 * @property {{ since: number, lasted: number, cause: string, failedProbes: number }} [outage]
 * @property {{ wait: number, passed: number, needed: number }} [probe]
 * @property {{ count: number, limit: number }} [slow]
 * @property {{ count: number, limit: number }} [streak]
 */

/**
 * @typedef {Subject & {
 *   users: number,
 *   firstUser: string | null,
 *   executed: number,
 *   rejected: number,
 *   active: number,
 *   peak: number,
 *   limit: number,
 *   queued: number,
 *   queueLimit: number,
 *   threads: number,
 * }} Pool
 */

/**
 * @typedef {Subject & {
 *   keys: number,
 *   batches: number,
 *   cacheHits: number,
 *   rejected: number,
 *   pending: number,
 *   largest: number,
 * }} Collapser
 */

/**
 * @typedef {object} Details
 * @property {{ property: string, value: string, source: string }[]} settings
 * @property {string} [note]
 * @property {RecentError[]} [errors]
 * @property {Replica[]} [replicas]
 * @property {Counts} [totals]
 * @property {Entry[]} [incidents]
 */
