// Every word reaches the page through `textContent` or a text node, so names stay text.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function fromTemplate(id) {
  return document.importNode(/** @type {HTMLTemplateElement} */ (byId(id)).content, true);
}

/** @param {string} tag @param {(Node | string)[]} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** An unchanged text costs no layout, and stays selected. @param {Node} node @param {string} text */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {Element} node @param {string} name @param {string} value */
function setAttribute(node, name, value) {
  if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

/** @type {WeakMap<Element, string>} */
const shownItems = new WeakMap();

/**
 * Fills a list, unless it shows these items already.
 * @template T
 * @param {Element} list @param {T[]} items @param {(item: T) => Node} render
 */
function setItems(list, items, render) {
  const signature = JSON.stringify(items);
  if (shownItems.get(list) === signature) return;
  shownItems.set(list, signature);
  list.replaceChildren(...items.map(render));
}

/**
 * Moves only the nodes that are out of place, and keeps the keyboard's focus.
 * @param {Element} parent @param {Element[]} nodes
 */
function arrange(parent, nodes) {
  const focused = document.activeElement;
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}
