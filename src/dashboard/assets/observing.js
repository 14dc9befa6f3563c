// What a command that only observes would have done, and the timeouts that it suggests.

/** Refusing would have changed the load, so only timeouts are counted exactly. @param {Command} command */
function describeWouldHave({ observing }) {
  if (!observing) return "";
  const { timeout, rejected, shortCircuited } = tally(observing.wouldHave);
  const deeds = [
    timeout && `timed out ${formatCount(timeout)}`,
    rejected && `rejected about ${formatCount(rejected)}`,
    shortCircuited && `short-circuited about ${formatCount(shortCircuited)}`,
  ].filter(Boolean);
  return `Of ${plural(observing.calls, "call")} it would have ${deeds.join(", ") || "cut or refused none"}`;
}

/** @param {Command} command */
function describeSuggestion({ observing }) {
  if (!observing?.suggestion) return "";
  const { timeout, calls, tooFew } = observing.suggestion;
  const basis = `from ${plural(calls, "good answer")}${tooFew ? ", too few to tell" : ""}`;
  return `Suggests a timeout of ${formatDuration(timeout)}, ${basis}`;
}

/** @param {Figures} figures */
function showObserving({ commands, suggestedProperties }) {
  const count = commands.filter(({ observing }) => observing).length;
  byId("observing").hidden = count === 0;
  setText(byId("observing-count"), `${plural(count, "command")} only ${count === 1 ? "observes" : "observe"}`);
  // A selection leaves out the last line break, and a line that is pasted without one joins the next.
  setText(byId("suggested"), `${suggestedProperties || "# No call has been answered yet."}\n`);
}
