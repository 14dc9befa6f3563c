// What `figures.rs` sends. Times are in milliseconds. Only the type checker reads this file.

/**
 * @typedef {object} Figures
 * @property {number} time
 * @property {number} interval
 * @property {string[]} warnings
 * @property {boolean} configurationIsStale The first warnings then say why.
 * @property {Change[]} changes
 * @property {Command[]} commands
 * @property {Pool[]} pools
 * @property {Collapser[]} collapsers
 */

/**
 * @typedef {object} Subject Whatever has a tile.
 * @property {string} name
 * @property {string} [group]
 * @property {number} window
 * @property {number} total
 * @property {number} totalErrors
 */

/** @typedef {Record<string, number | undefined>} Counts By event name. Zeros are left out. */
/** @typedef {"mean" | "p50" | "p90" | "p99" | "p995"} LatencyFigure */
/** @typedef {"closed" | "open" | "half-open"} CircuitState */
/** @typedef {{ name: string, to: CircuitState, cause: string, time: number }} Change */

/**
 * @typedef {Subject & {
 *   pool: string | null,
 *   counts: Counts,
 *   latency: Record<LatencyFigure, number> | null,
 *   running: number,
 *   peak: number,
 *   permits: number,
 *   limit: number,
 *   adaptive: boolean,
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
 * @property {{ wait: number, cause: string, passed: number, needed: number }} [probe]
 * @property {{ count: number, limit: number }} [slow]
 * @property {{ count: number, limit: number }} [streak]
 */

/**
 * @typedef {Subject & {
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
 * @property {Counts} [totals]
 * @property {Change[]} [changes]
 */
