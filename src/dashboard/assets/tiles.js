/** One card on the page. */
class Tile {
  trend = new Trend();
  /** @type {Subject} */
  subject;
  searchText = "";
  isNearScreen = false;
  paintBody = () => {};
  /** @type {Record<string, Element>} */
  #slots = {};

  /** @param {Subject} subject @param {{ name: string, templates: string[] }} kind */
  constructor(subject, kind) {
    const { name } = subject;
    this.subject = subject;
    this.node = /** @type {HTMLElement} */ (fromTemplate("tile").firstElementChild);
    this.node.dataset.kind = kind.name;
    this.node.append(...kind.templates.map(fromTemplate));
    for (const slot of this.node.querySelectorAll("[data-slot]")) {
      this.#slots[slot.getAttribute("data-slot") ?? ""] = slot;
    }
    this.write({ name: shorten(name) });
    this.#slots.name.setAttribute("aria-label", name);
    this.#slots.name.setAttribute("title", name);
    this.#slots.name.addEventListener("click", () => openDetails(kind.name, name));
  }

  /** @param {Record<string, string>} texts By slot. */
  write(texts) {
    for (const [slot, text] of Object.entries(texts)) setText(this.#slots[slot], text);
  }

  /** @param {Record<string, number>} counts By slot. */
  count(counts) {
    for (const [slot, count] of Object.entries(counts)) {
      setText(this.#slots[slot], formatCount(count));
      this.#slots[slot].parentElement?.classList.toggle("zero", count === 0);
    }
  }

  /** @param {Bulkhead} bulkhead */
  meter({ name, used, peak, limit }) {
    const meterText = limit === null ? `no overload · ${used} running` : `${used} of ${formatCount(limit)} · peak ${peak}`;
    this.write({ meterName: name, meterText });
    setAttribute(this.#slots.meterUsed, "width", `${percentage(used, limit ?? 0)}%`);
    setAttribute(this.#slots.meterPeak, "width", `${percentage(peak, limit ?? 0)}%`);
    const classes = this.#slots.meterText.parentElement?.classList;
    classes?.toggle("full", used >= (limit ?? Infinity));
    classes?.toggle("lifted", limit === null);
  }

  focus() {
    /** @type {HTMLElement} */ (this.#slots.name).focus();
  }

  paint() {
    const rate = this.trend.rate();
    this.write({ rate: rate === null ? "–" : formatRate(rate) });
    for (const [slot, path] of Object.entries(this.trend.paths())) setAttribute(this.#slots[slot], "d", path);
    this.paintBody();
  }
}

const BY_NAME = new Intl.Collator("en", { numeric: true });

/** Higher comes first. @param {Tile} tile @param {string} order */
function rank({ subject, trend }, order) {
  const { condition, errors, calls, hanging = 0 } = subject.now;
  switch (order) {
    case "worst":
      // Ranking by a figure that changes would make tiles swap places at every tick.
      return SEVERITY[condition] + (subject.experiment ? 0.5 : 0);
    case "name":
      return 0;
    case "rate":
      return trend.rate() ?? 0;
    case "errors":
      return percentage(errors + hanging, calls + hanging);
    default:
      return subject.latency?.[/** @type {LatencyFigure} */ (order)] ?? 0;
  }
}

/**
 * The tiles of one kind. Only those near the screen are painted in full.
 * @template {Subject} T
 */
class Board {
  /** @type {Map<string, Tile>} */
  tiles = new Map();
  /** @type {WeakMap<Element, Tile>} */
  #tileOfNode = new WeakMap();
  #watcher = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const tile = this.#tileOfNode.get(target);
        if (tile) tile.isNearScreen = isIntersecting;
        if (isIntersecting) tile?.paint();
      }
    },
    { rootMargin: "100% 0px" },
  );

  /** @param {string} id @param {Kind<T>} kind */
  constructor(id, kind) {
    this.node = byId(id);
    this.kind = kind;
  }

  /** @param {T[]} subjects @param {Figures} figures */
  update(subjects, figures) {
    const gone = this.tiles;
    this.tiles = new Map();
    for (const subject of subjects) {
      const tile = gone.get(subject.name) ?? this.#add(subject);
      gone.delete(subject.name);
      this.tiles.set(subject.name, tile);

      tile.trend.add(figures, subject);
      tile.subject = subject;
      const { condition, symptom } = subject.now;
      const badge = this.kind.badge(subject);
      const experiment = subject.experiment && "experiment";
      tile.searchText = [subject.name, subject.group, condition, symptom, badge, experiment].join("\n").toLowerCase();
      tile.paintBody = () => this.kind.paint(tile, subject);
      setAttribute(tile.node, "data-level", condition);
      tile.write({ badge });
      if (tile.isNearScreen) tile.paint();
    }
    for (const tile of gone.values()) this.#watcher.unobserve(tile.node);
  }

  /** Says how many tiles pass the filter. @param {string} filter @param {string} order */
  show(filter, order) {
    const shown = [...this.tiles.values()].filter((tile) => tile.searchText.includes(filter));
    shown.sort((a, b) => rank(b, order) - rank(a, order) || BY_NAME.compare(a.subject.name, b.subject.name));
    arrange(this.node, shown.map((tile) => tile.node));
    this.node.parentElement?.toggleAttribute("hidden", shown.length === 0);
    return shown.length;
  }

  /** @param {T} subject */
  #add(subject) {
    const tile = new Tile(subject, this.kind);
    this.#tileOfNode.set(tile.node, tile);
    this.#watcher.observe(tile.node);
    return tile;
  }
}
