/** One card on the page. */
class Tile {
  trend = new Trend();
  /** @type {Verdict} */
  verdict = { level: "idle", badge: "", errorPercent: 0, calls: 0 };
  rate = 0;
  searchText = "";
  isNearScreen = false;
  paintBody = () => {};
  /** @type {Record<string, Element>} */
  #slots = {};

  /** @param {string} name @param {{ name: string, templates: string[] }} kind */
  constructor(name, kind) {
    this.name = name;
    this.node = /** @type {HTMLElement} */ (fromTemplate("tile").firstElementChild);
    this.node.dataset.kind = kind.name;
    this.node.append(...kind.templates.map(fromTemplate));
    for (const slot of this.node.querySelectorAll("[data-slot]")) {
      this.#slots[slot.getAttribute("data-slot") ?? ""] = slot;
    }
    this.write({ name });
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

  /** @param {string} name @param {number} used @param {number} peak @param {number} limit */
  meter(name, used, peak, limit) {
    this.write({ meterName: name, meterText: `${used} of ${formatCount(limit)} · peak ${peak}` });
    setAttribute(this.#slots.meterUsed, "width", `${percentage(used, limit)}%`);
    setAttribute(this.#slots.meterPeak, "width", `${percentage(peak, limit)}%`);
    this.#slots.meterText.parentElement?.classList.toggle("full", used >= limit);
  }

  paint() {
    this.write({ rate: formatRate(this.rate) });
    for (const [slot, path] of Object.entries(this.trend.paths())) setAttribute(this.#slots[slot], "d", path);
    this.paintBody();
  }
}

const BY_NAME = new Intl.Collator("en", { numeric: true });

/** Higher comes first. @param {Tile} tile @param {string} order */
function rank({ verdict, rate }, order) {
  switch (order) {
    case "worst": {
      // In coarse steps, or tiles would swap places at every tick.
      const isClosedAndFailing = verdict.level === "failing";
      return SEVERITY[verdict.level] * 10 + (isClosedAndFailing ? Math.floor(verdict.errorPercent / 25) : 0);
    }
    case "name":
      return 0;
    case "rate":
      return rate;
    case "errors":
      return verdict.errorPercent;
    default:
      return verdict.latency?.[/** @type {LatencyFigure} */ (order)] ?? 0;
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
      const tile = gone.get(subject.name) ?? this.#add(subject.name);
      gone.delete(subject.name);
      this.tiles.set(subject.name, tile);

      tile.trend.add(figures.time, subject);
      tile.verdict = this.kind.judge(subject);
      tile.rate = tile.trend.rate() ?? (tile.verdict.calls * 1000) / subject.window;
      tile.searchText = `${subject.name}\n${subject.group ?? ""}`.toLowerCase();
      tile.paintBody = () => this.kind.paint(tile, subject, figures);
      setAttribute(tile.node, "data-level", tile.verdict.level);
      tile.write({ badge: tile.verdict.badge });
      if (tile.isNearScreen) tile.paint();
    }
    for (const tile of gone.values()) this.#watcher.unobserve(tile.node);
  }

  /** Says how many tiles pass the filter. @param {string} filter @param {string} order */
  show(filter, order) {
    const shown = [...this.tiles.values()].filter((tile) => tile.searchText.includes(filter));
    shown.sort((a, b) => rank(b, order) - rank(a, order) || BY_NAME.compare(a.name, b.name));
    arrange(this.node, shown.map((tile) => tile.node));
    this.node.parentElement?.toggleAttribute("hidden", shown.length === 0);
    return shown.length;
  }

  /** @param {string} name */
  #add(name) {
    const tile = new Tile(name, this.kind);
    this.#tileOfNode.set(tile.node, tile);
    this.#watcher.observe(tile.node);
    return tile;
  }
}
