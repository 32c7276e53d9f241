// Keeps a page live. A frame only says that there is news: the server draws it, so nothing is missed or shown twice.

import { remember, update } from "./regions.js";
import { listen, setDown } from "./sockets.js";

const FEED_PAUSE = 1500;
const main = document.getElementById("main");
const tokens = new Map();
let followed = null, busy = false, stale = false, soon = null;

export async function refresh() {
  stale = true;
  if (busy || document.hidden) return;
  busy = true;
  while (stale) {
    stale = false;
    const began = performance.now();
    await redraw();
    // A page that is slow to draw is asked for less often.
    await new Promise((resume) => setTimeout(resume, Math.min(Math.max(60, performance.now() - began), 2000)));
  }
  busy = false;
}

async function redraw() {
  const address = location.href;
  const response = await fetch(address).catch(() => null);
  if (response?.redirected) return location.reload();
  const html = response?.ok && (await response.text().catch(() => null));
  setDown(refresh, !html);
  if (!html) return refreshSoon();
  if (address !== location.href) return (stale = true);
  keepingToTheEnd(() => {
    update(html);
    drawn();
  });
}

function refreshSoon() {
  soon ??= setTimeout(() => ((soon = null), refresh()), FEED_PAUSE);
}

function keepingToTheEnd(change) {
  const panes = [...document.querySelectorAll("[data-sticks]")];
  const atTheEnd = panes.filter((pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 60);
  change();
  for (const pane of atTheEnd) pane.scrollTop = pane.scrollHeight;
}

function drawn() {
  follow(document.querySelector("[data-follow]")?.dataset);
  showTokens();
  document.dispatchEvent(new Event("drawn"));
}

function showTokens() {
  for (const place of document.querySelectorAll("[data-tokens]")) place.textContent = tokens.get(place.dataset.tokens)?.text ?? "";
}

function follow(run) {
  if (followed?.id === run?.follow) return;
  followed?.close();
  tokens.clear();
  followed = run && { id: run.follow, seq: Number(run.seq) };
  if (!run) return;
  const self = followed;
  self.close = listen(() => `runs/${self.id}?after=${self.seq}`, (frame) => hear(self, frame), refresh);
}

function hear(run, frame) {
  if (frame.seq) {
    run.seq = frame.seq;
    if (frame.type === "model.failed") tokens.clear();
    refresh();
  } else if (frame.type === "token") {
    // Tokens are not kept, so whoever comes late sees a mark for those that they missed, until the reply is whole.
    const step = `${run.id}:${frame.step}`;
    const { text, end } = (frame.offset && tokens.get(step)) || { text: "", end: 0 };
    const gap = frame.offset > end ? " … " : "";
    tokens.set(step, { text: text + gap + frame.text, end: frame.offset + [...frame.text].length });
    keepingToTheEnd(showTokens);
  }
}

function hearFeed(frame) {
  document.dispatchEvent(new CustomEvent("activity", { detail: frame }));
  if (main.dataset.feed.split(" ").some((prefix) => frame.type.startsWith(prefix))) refreshSoon();
}

export function start() {
  remember(document.body);
  drawn();
  for (const pane of document.querySelectorAll("[data-sticks='']")) pane.scrollTop = pane.scrollHeight;
  if ("feed" in main.dataset) listen(() => "feed", hearFeed, refresh);
  if ("every" in main.dataset) setInterval(refresh, 1000 * main.dataset.every);
  document.addEventListener("visibilitychange", () => stale && refresh());
  document.body.addEventListener("changed", refresh);
}
