// Moves through a run's events. The place is kept in the address, and the page is drawn again from that.

import { refresh } from "./live.js";

const scrubber = document.getElementById("scrubber");
let shownAt = null;

function stayAt(address) {
  history.replaceState(null, "", address);
  refresh();
}

function moveTo(seq) {
  const address = new URL(location);
  // At the newest event it lets go, and follows the run again.
  seq === scrubber.max ? address.searchParams.delete("at") : address.searchParams.set("at", seq);
  scrubber.value = seq;
  stayAt(address);
}

function settle() {
  const { at, last } = document.getElementById("position").dataset;
  scrubber.max = last;
  scrubber.value = new URL(location).searchParams.get("at") ?? last;
  const line = document.querySelector(".timeline [aria-current]");
  if (line && at !== shownAt) {
    const pane = line.closest(".timeline");
    const [inner, outer] = [line, pane].map((each) => each.getBoundingClientRect());
    pane.scrollTop += Math.min(inner.top - outer.top - 30, 0) + Math.max(inner.bottom - outer.bottom + 30, 0);
  }
  shownAt = at;
}

if (scrubber) {
  scrubber.addEventListener("input", () => moveTo(scrubber.value));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-at], a[data-stays]");
    if (!link || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    link.dataset.at ? moveTo(link.dataset.at) : stayAt(link.href);
  });
  document.addEventListener("keydown", (event) => {
    const step = { j: 1, k: -1 }[event.key];
    if (!step || event.metaKey || event.ctrlKey || event.target.closest("textarea, input:not([type=range])")) return;
    scrubber.stepUp(step);
    moveTo(scrubber.value);
  });
  document.addEventListener("drawn", settle);
  settle();
}
