// Changes a page into a newer one in place, so that input, focus, selected text and open dialogs survive.

const keyOf = (node) => `${node.nodeName} ${node.id || (node.nodeName === "OPTION" ? node.value : node.classList?.[0])}`;

export function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  // A list keeps its options while it is in use, so that what was picked stays.
  if (node.nodeName !== "SELECT" || node !== document.activeElement) morphChildren(node, fresh);
}

function morphChildren(parent, fresh) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const nodes of unused.values()) for (const node of nodes) node.remove();
  let next = parent.firstChild;
  for (const [old, child] of pairs) {
    // Moving an element resets it, so only spaces and rows whose order has changed are moved.
    while (old && old.nodeType === Node.ELEMENT_NODE && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? child, next);
    if (old) morph(old, child);
  }
}
