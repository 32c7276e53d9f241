// Brings a page up to date by asking for it again and replacing only what differs, so that typing, focus and
// scrolling survive. A [data-region] is replaced whole; a [data-list] has its children matched by id.

const PARTS = "[data-region], [data-list]";
const served = new WeakMap();

export function remember(root) {
  for (const part of [root, ...root.querySelectorAll("[data-region]")]) served.set(part, part.outerHTML);
}

function adopt(fresh) {
  remember(fresh);
  return fresh;
}

function patch(old, fresh) {
  if (old.hasAttribute("data-list")) return patchList(old, fresh);
  if (served.get(old) === fresh.outerHTML) return old;
  adopt(fresh);
  if (old.open) fresh.open = true;
  old.replaceWith(fresh);
  return fresh;
}

function patchList(list, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...list.children]) if (!wanted.has(child.id)) child.remove();
  const present = new Map([...list.children].map((child) => [child.id, child]));
  let previous = null;
  for (const child of [...fresh.children]) {
    const placed = present.has(child.id) ? patch(present.get(child.id), child) : adopt(child);
    if (!present.has(child.id)) previous ? previous.after(placed) : list.prepend(placed);
    previous = placed;
  }
  return list;
}

export function update(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement.id;
  const outermost = [...document.querySelectorAll(PARTS)].filter((part) => !part.parentElement.closest(PARTS));
  for (const part of outermost) {
    const fresh = page.getElementById(part.id);
    if (fresh) patch(part, fresh);
  }
  if (document.activeElement === document.body) document.getElementById(focused)?.focus({ preventScroll: true });
}
