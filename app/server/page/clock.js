// Times on the page, and the one timer that keeps the running ones current.

import { el } from "./dom.js";

/** How long ago something began. It goes on counting. */
export const elapsed = (since) => el("time.elapsed", { dateTime: since }, timeSince(since));

export function moment(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return el("time", { dateTime: at }, date.toLocaleString([], { timeStyle: "short", dateStyle: today ? undefined : "medium" }));
}

function timeSince(since) {
  const seconds = Math.max(0, Math.floor((Date.now() - new Date(since)) / 1000));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

setInterval(() => {
  for (const time of document.querySelectorAll(".elapsed")) time.textContent = timeSince(time.dateTime);
}, 1000);
