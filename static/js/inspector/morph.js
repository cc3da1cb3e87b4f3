// Makes one element like another while keeping its nodes, so that focus, scroll, selected text and a
// half-made click all survive an update. Children are matched by id, else in order.

const matches = (node, fresh) => node.nodeName === fresh.nodeName && node.id === fresh.id;

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.isEqualNode(fresh)) return;
  if (node.matches("time") && node.dateTime === fresh.dateTime) return;
  // The tree has branches that the server's copy lacks. Its id changes when the state does.
  if (node.matches("[data-keep]")) return;
  copyAttributes(node, fresh);
  morphChildren(node, fresh);
}

function copyAttributes(node, fresh) {
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

function morphChildren(node, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  const named = new Map();
  for (const child of [...node.children].filter((child) => child.id)) {
    if (ids.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = node.firstChild;
  for (const child of wanted) {
    const kept = child.id ? named.get(child.id) : next;
    if (!kept || !matches(kept, child)) {
      node.insertBefore(child, next);
      continue;
    }
    // Moving a node would take its focus away, so what stands before it goes instead.
    while (next !== kept && !next.id) next = drop(next);
    if (next === kept) next = kept.nextSibling;
    else node.insertBefore(kept, next);
    morph(kept, child);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
