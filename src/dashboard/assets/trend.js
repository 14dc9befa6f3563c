const TREND_SPAN = 120_000;
/** A page that was just opened charts at least this long. */
const SHORTEST_SPAN = 20_000;
const TREND_STEP = 900;
const RATE_SPAN = 1800;
/** With few calls, a short span would make the rate jump about. */
const QUIET_RATE_SPAN = 5000;
const FEW_CALLS = 10;
const CHART = { width: 120, height: 40 };

/** The last two minutes of a tile's totals, as this page saw them. */
class Trend {
  /** @type {{ time: number, total: number, errors: number }[]} */
  #samples = [];
  #started = 0;

  /** @param {Figures} figures @param {Subject} subject */
  add({ time, started }, { total, totalErrors: errors }) {
    const last = this.#samples.at(-1);
    // A restart, a key that was evicted and made again, or a clock that was set back.
    if (last && (started !== this.#started || total < last.total || time < last.time)) this.#samples = [];
    else if (last && time - last.time < TREND_STEP) return;
    this.#started = started;
    this.#samples = this.#samples.filter((sample) => time - sample.time <= TREND_SPAN);
    this.#samples.push({ time, total, errors });
  }

  /** Calls a second over the last few seconds, once two samples are in. */
  rate() {
    const last = this.#samples[this.#samples.length - 1];
    const isFarEnough = (/** @type {typeof last} */ sample) =>
      last.time - sample.time >= (last.total - sample.total < FEW_CALLS ? QUIET_RATE_SPAN : RATE_SPAN);
    const first = this.#samples.filter(isFarEnough).at(-1) ?? this.#samples[0];
    return first === last ? null : ((last.total - first.total) * 1000) / (last.time - first.time);
  }

  /** SVG paths for all calls, and for the errors among them. */
  paths() {
    const samples = this.#samples;
    if (samples.length < 2) return { callsLine: "", callsArea: "", errorsArea: "" };
    const end = samples[samples.length - 1].time;
    const span = Math.max(end - samples[0].time, SHORTEST_SPAN);
    const points = samples.map((sample, index) => {
      const [from, to] = index === 0 ? [sample, samples[1]] : [samples[index - 1], sample];
      return {
        x: (CHART.width * (1 - (end - sample.time) / span)).toFixed(1),
        calls: (to.total - from.total) / (to.time - from.time),
        errors: (to.errors - from.errors) / (to.time - from.time),
      };
    });
    const scale = (CHART.height - 2) / (Math.max(...points.map((point) => point.calls)) || 1);
    /** @param {"calls" | "errors"} series */
    const line = (series) =>
      `M${points.map((point) => `${point.x} ${(CHART.height - point[series] * scale).toFixed(1)}`).join("L")}`;
    const floor = `V${CHART.height}H${points[0].x}Z`;
    const callsLine = line("calls");
    return { callsLine, callsArea: callsLine + floor, errorsArea: line("errors") + floor };
  }
}
