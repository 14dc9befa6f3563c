// The filter, the order and the open details are kept in the address, so that a reload or a link has them too.

function readAddress() {
  return new URLSearchParams(location.hash.slice(1));
}

/** An empty value is left out. Back undoes a write that `isStep`. @param {Record<string, string>} values */
function writeAddress(values, isStep = false) {
  const kept = Object.entries({ ...Object.fromEntries(readAddress()), ...values }).filter(([, value]) => value);
  const address = new URL(location.href);
  address.hash = String(new URLSearchParams(kept));
  if (address.href === location.href) return;
  if (isStep) history.pushState({ isStep }, "", address);
  else history.replaceState(history.state, "", address);
}
