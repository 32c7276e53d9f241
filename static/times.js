// Shows every <time> in the reader's own zone.

const FORMATS = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
  minute: new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" }),
  day: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }),
};

function span(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

function reading(moment, style) {
  const ahead = (moment - Date.now()) / 1000;
  if (style === "left") return ahead > 0 ? `${span(ahead)} left` : "expired";
  if (style !== "ago") return FORMATS[style].format(moment);
  if (Math.abs(ahead) < 5) return "just now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

export function localise(root) {
  for (const time of root.querySelectorAll("time[data-style]")) {
    const moment = new Date(time.dateTime);
    const text = reading(moment, time.dataset.style);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= FORMATS.full.format(moment);
  }
}
