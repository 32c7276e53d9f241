// The overview's live events, and the values of its charts under the pointer.

import { localise } from "./times.js";

const KEPT = 500, SHOWN = 60;
const [list, empty, words, kind, pause] = ["", "-empty", "-words", "-kind", "-pause"].map((part) => document.getElementById(`feed${part}`));
const heard = [];
let frozen = null, unseen = 0, due = false;

const make = (name, properties, ...children) => {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
};

function describe(frame) {
  const about = frame.runId ? [frame.pack, frame.runId.slice(-8), frame.actor?.replace("person:", "")] : [frame.count !== undefined && `${frame.count} records`, frame.latencyMs && `${frame.latencyMs} ms`];
  const failed = frame.error || frame.type.endsWith(".failed");
  return {
    type: frame.type,
    at: frame.at ?? new Date().toISOString(),
    noun: frame.type.split(".")[0],
    failed,
    gist: [...about, frame.error].filter(Boolean).join(" · "),
    address: frame.runId ? `/runs/${frame.runId}` : frame.scopeHashes?.length ? `/memory/scopes/${frame.scopeHashes[0]}` : "/memory",
  };
}

function isWanted(event) {
  const ofKind = kind.value === "trouble" ? event.failed : [event.noun, ""].includes(kind.value);
  return ofKind && `${event.type} ${event.gist}`.toLowerCase().includes(words.value.trim().toLowerCase());
}

function row(event) {
  const time = make("time", { dateTime: event.at, className: "seq" });
  time.dataset.style = "clock";
  const link = make("a", { href: event.address }, time, make("b", {}, event.type), make("span", { className: "muted cut" }, event.gist));
  return make("li", { className: event.failed ? "trouble" : event.noun }, link);
}

function draw() {
  const rows = (frozen ?? heard).filter(isWanted).slice(0, SHOWN).map((event) => (event.row ??= row(event)));
  list.replaceChildren(...rows);
  empty.hidden = rows.length > 0;
  localise(list);
}

document.addEventListener("activity", ({ detail }) => {
  heard.unshift(describe(detail));
  heard.splice(KEPT);
  if (frozen) pause.textContent = `Resume (${++unseen} new)`;
  if (frozen || due) return;
  due = true;
  setTimeout(() => ((due = false), draw()), 200);
});
pause.addEventListener("click", () => {
  [frozen, unseen] = [frozen ? null : [...heard], 0];
  pause.textContent = frozen ? "Resume" : "Pause";
  draw();
});
words.addEventListener("input", draw);
kind.addEventListener("change", draw);

document.addEventListener("pointermove", (event) => {
  const svg = event.target.closest(".chart svg");
  const box = svg?.getBoundingClientRect();
  const place = svg && Math.floor(((event.clientX - box.left) / box.width) * svg.viewBox.baseVal.width);
  const { first, width } = document.getElementById("charts").dataset;
  const style = width >= 86400 ? { month: "short", day: "numeric", timeZone: "UTC" } : { timeStyle: "short", hourCycle: "h23" };
  const start = svg && new Date(Date.parse(first) + place * width * 1000).toLocaleString(undefined, style);
  for (const chart of document.querySelectorAll(".chart")) {
    chart.querySelector("[data-readout]").textContent = svg ? `${start}: ${JSON.parse(chart.dataset.values)[place] ?? "none"}` : "";
  }
});
