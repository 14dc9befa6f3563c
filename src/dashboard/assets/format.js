// Numbers as people read them.

const GROUPED = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/** @param {number} count */
function formatCount(count) {
  return (count < 100_000 ? GROUPED : COMPACT).format(count);
}

/** @param {number} rate */
function formatRate(rate) {
  if (rate >= 1000) return COMPACT.format(rate);
  return rate.toFixed(rate > 0 && rate < 9.95 ? 1 : 0);
}

/** @param {number} millis */
function formatDuration(millis) {
  if (millis < 0.9995) return `${Math.round(millis * 1000)} µs`;
  if (millis >= 120_000) return `${Math.round(millis / 60_000)} min`;
  const [value, unit] = millis < 999.5 ? [millis, "ms"] : [millis / 1000, "s"];
  return `${value.toFixed(value < 9.95 ? 1 : 0)} ${unit}`;
}

/** In whole seconds or larger units. @param {number} millis */
function formatAge(millis) {
  const seconds = Math.floor(millis / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

/** Rounded down, as the breaker does. @param {number} part @param {number} whole */
function percentage(part, whole) {
  return whole > 0 ? Math.floor((part * 100) / whole) : 0;
}

/** Never rounds some to none. @param {number} part @param {number} whole */
function formatShare(part, whole) {
  if (whole === 0) return "–";
  const percent = percentage(part, whole);
  return percent === 0 && part > 0 ? "<1%" : `${percent}%`;
}

/** @param {number} time */
function formatTime(time) {
  const day = DAY.format(time);
  return `${day === DAY.format(Date.now()) ? "" : `${day}, `}${CLOCK.format(time)}`;
}

/** @param {number} count @param {string} noun */
function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const LONGEST_NAME = 80;

/** A long name loses its middle, since names that look alike differ at either end. @param {string} name */
function shorten(name) {
  const letters = [...name];
  if (letters.length <= LONGEST_NAME) return name;
  return [...letters.slice(0, LONGEST_NAME / 2 - 1), "…", ...letters.slice(-LONGEST_NAME / 2)].join("");
}

/** @param {string} event */
function formatEvent(event) {
  return event.toLowerCase().replaceAll("_", " ");
}
