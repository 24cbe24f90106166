// The inbox: who waits, for whom, and for how long. It holds one page at a time, however many conversations there are.

import { mayPass, request } from "./api.js";
import { elapsed, moment } from "./clock.js";
import { $, drawList, el, say, sentence } from "./dom.js";
import { explain } from "./errors.js";
import { showOutage } from "./notice.js";
import { keep, recall } from "./storage.js";

const PAGE_SIZE = 50;
const REFRESH_MS = 3000;
const WAITS_FOR = { person: "A person", staff: "Staff approval", user: "The user’s confirmation" };
const UNINDEXED =
  "Some open conversations are missing here, since their workers do not index them. " +
  "Set TURNSTEP_SEARCH_ATTRIBUTES=true for the workers.";

const filters = $("filters").elements;
/** The tokens of the pages that lead to the one on show. */
let pages = [];
let nextPage = null;
let reading = null;

export async function followInbox() {
  pauseInbox();
  const { signal } = (reading = new AbortController());
  while (!signal.aborted) {
    try {
      draw(await request("GET", `conversations?${query()}`, { signal }));
      showOutage(null);
    } catch (problem) {
      if (signal.aborted) return;
      showOutage(mayPass(problem) ? problem : null);
      if (!mayPass(problem)) draw({ conversations: [], refusal: explain(problem) });
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

export function pauseInbox() {
  reading?.abort();
}

function query() {
  const statuses = filters.status.value.split(" ").map((status) => ["status", status]);
  const others = { agent: filters.agent.value.trim(), topic: filters.topic.value.trim(), limit: PAGE_SIZE, page: pages.at(-1) };
  return new URLSearchParams([...statuses, ...Object.entries(others)].filter(([, value]) => value));
}

function draw({ conversations, next_page, unindexed, refusal }) {
  nextPage = next_page;
  drawList($("rows"), conversations.map((each) => [JSON.stringify(each), () => row(each)]));
  $("conversations").hidden = !conversations.length;
  say($("inbox-advice"), refusal ?? (unindexed && UNINDEXED));
  const filtered = filters.status.selectedIndex > 0 || filters.agent.value || filters.topic.value;
  say($("inbox-empty"), !conversations.length && !refusal && (filtered ? "No conversation matches." : "Nobody is waiting."));
  $("pages").hidden = !pages.length && !nextPage;
  $("newer").disabled = !pages.length;
  $("older").disabled = !nextPage;
  for (const name of ["agent", "topic"]) suggest($(`${name}-names`), conversations.map((each) => each[name]));
}

function row({ id, agent, topic, status, started_at, waiting_for, waiting_since }) {
  return el(
    "tr",
    el("th", { scope: "row" }, el("a", { href: `#${encodeURIComponent(id)}` }, id)),
    el("td.state", status && el(`span.status.${status}`, sentence(status))),
    el("td.waits", WAITS_FOR[waiting_for]),
    el("td.since", waiting_since && elapsed(waiting_since)),
    el("td.agent", agent),
    el("td.topic", topic && el("code", topic)),
    el("td.started", moment(started_at)),
  );
}

/** The server does not list topics, so a filter suggests the names that have been seen. */
function suggest(list, names) {
  const known = new Set([...list.options].map((option) => option.value));
  list.append(...[...new Set(names)].filter((name) => name && !known.has(name)).map((value) => el("option", { value })));
}

function turnTo(tokens) {
  [pages, nextPage] = [tokens, null];
  $("inbox").scrollTop = 0;
  followInbox();
}

for (const [name, value] of recall("filters") ?? []) filters[name].value = value;
$("filters").oninput = () => {
  keep("filters", [...new FormData($("filters"))]);
  turnTo([]);
};
$("filters").onsubmit = (event) => event.preventDefault();
$("older").onclick = () => nextPage && turnTo([...pages, nextPage]);
$("newer").onclick = () => turnTo(pages.slice(0, -1));
