// Why one turn did what it did.

import { $, count, duration, el, fields, sentence } from "./dom.js";
import { explainFailure } from "./errors.js";
import { json } from "./json.js";

const REPLY = "send_message";
const CLIPPED = /… \((\d+) bytes in all\)$/;
const WHOLE = "The activities in Temporal’s history are whole.";
const BACKGROUND = { started: "Started ", ended: "Finished " };
let shown;

/** `turn` is a finished turn, the progress of a running one, or nothing. */
export function drawTrace(turn) {
  if (turn === shown) return;
  const same = turn?.message_id === shown?.message_id;
  const opened = same ? [...$("trace").querySelectorAll("details")].map((details) => details.open) : [];
  shown = turn;
  $("turn-title").textContent = turn ? `Turn ${turn.number}` : "Trace";
  $("turn-cost").textContent = turn ? cost(turn) : "";
  $("trace").replaceChildren(...(turn ? sections(turn) : [placeholder()]).filter(Boolean));
  $("trace").querySelectorAll("details").forEach((details, at) => (details.open = opened[at] ?? details.open));
  if (!same) $("trace").scrollTop = 0;
}

const placeholder = () =>
  el(
    "div.placeholder",
    el("h3", "Every turn explains itself"),
    el("p", "Send a message to see the topic, what the model was told, the tools it was offered and what it picked."),
  );

function cost(turn) {
  const selections = turn.trace.filter((entry) => entry.kind === "selected");
  const usages = turn.trace.flatMap((entry) => entry.usage ?? []);
  const tokens = usages.reduce((sum, usage) => sum + usage.input_tokens + usage.output_tokens, 0);
  const cached = usages.reduce((sum, usage) => sum + (usage.cached_tokens ?? 0), 0);
  const spent = count(tokens, "token") + (cached ? ` (${cached.toLocaleString("en")} cached)` : "");
  const time = turn.status ? duration(turn.seconds) : "Running";
  return [time, count(selections.length, "selection"), spent, priceOf(...usages)].filter(Boolean).join(" · ");
}

function priceOf(...usages) {
  const costs = usages.flatMap((usage) => usage.cost ?? []);
  const total = costs.reduce((sum, cost) => sum + cost, 0);
  return costs.length > 0 && `cost ${total.toLocaleString("en", { maximumSignificantDigits: 3 })}`;
}

function sections(turn) {
  const variables = fields(turn.variables ?? {}, json);
  // The rest of a confirmed turn goes on in its topic without entering it.
  const resumed = turn.topic && !turn.trace.some(({ kind }) => kind === "entered") && STEPS.entered(turn);
  const asked = turn.confirmation && step("asked", ["Asked to confirm ", el("code", turn.confirmation.name)], []);
  const untraced = turn.untraced > 0 && step("untraced", `Clipped: no room for ${count(turn.untraced, "more step")}`, [], el("p", WHOLE));
  const stopped = turn.stopped && step("stopped", "Stopped", []);
  return [
    turn.error && whyFailed(turn.error),
    el("ol.steps", resumed, turn.trace.map((entry) => STEPS[entry.kind]?.(entry)), untraced, asked, stopped),
    variables && el("section.after", el("h3.label", "Variables after this turn"), variables),
  ];
}

function whyFailed(error) {
  const { cause, advice } = explainFailure(error);
  const original = cause !== sentence(error) && el("details", el("summary", "As the worker reported it"), el("code", error));
  return el("div.failure", el("b", "The turn failed"), el("p", cause), advice && el("p.advice", advice), original);
}

/** A value, marked if the trace had room only for its start. */
function value(given, write = json) {
  const cut = typeof given === "string" && given.match(CLIPPED);
  if (!cut) return write(given);
  return el("span", `${given.slice(0, cut.index)}… `, el("mark", { title: WHOLE }, `Clipped from ${count(Number(cut[1]), "byte")}`));
}

const values = (given) => fields(given, value);

const step = (kind, title, note, ...body) =>
  el(`li.${kind}`, el("header", el("h3", title), el("span", note.filter(Boolean).join(" · "))), ...body);

const row = (label, content) => content && el("div.row", el("span.label", label), content);

function outcomeOf({ outcome, by, actor, at, cause, reason }) {
  const who = by && outcome !== "withdrawn" ? ` by ${actor ?? by}` : "";
  return [`${sentence(outcome)}${who}, ${new Date(at).toLocaleString()}`, cause, `asked as ${reason}`].filter(Boolean).join(" · ");
}

function routingOf({ decided_by, scores, reason }) {
  const best = Object.entries(scores).sort(([, one], [, other]) => other - one);
  const verdict = decided_by === "router" ? "Decided" : `Left it to the model, as ${reason}`;
  return [verdict, ...best.map(([tool, score]) => `${tool} ${score.toFixed(2)}`)].join(" · ");
}

const STEPS = {
  entered: ({ topic }) => step("entered", ["Topic ", el("code", topic)], []),

  selected(entry) {
    const { pick, offered, withheld, parameters, instructions } = entry;
    const { answered_by, passed_over = {}, more_calls = [], dropped_calls = [], routing } = entry;
    const title = pick === REPLY ? "Replied" : pick ? ["Picked ", el("code", pick)] : "Picked nothing";
    const chips = offered.map((tool) => el(tool === pick ? "li.picked" : "li", tool));
    const reasons = Object.entries(withheld).map(([tool, reason]) => el("li", el("s", tool), el("code", reason)));
    return step(
      "selected",
      title,
      [entry.repairs && count(entry.repairs, "repair"), routing?.decided_by === "router" && "by the router", entry.cached && "cached", priceOf(entry.usage), duration(entry.seconds)],
      el(
        "div.card",
        el(
          "details.row",
          el("summary", el("span.label", "Instructions"), el("span.excerpt", instructions.slice(0, 300) || "None")),
          el("p", { dir: "auto" }, value(instructions || "None", String)),
        ),
        row("Offered", chips.length ? el("ul.chips", chips) : el("span", entry.left_out ? "Not known" : "No tools")),
        row("Left out", entry.left_out > 0 && el("span", `${count(entry.left_out, "tool")}, by the shortlist`)),
        row("Ranking", entry.no_embeddings && el("span", `By words alone: ${entry.no_embeddings}`)),
        row("Withheld", reasons.length > 0 && el("ul.withheld", reasons)),
        routing && row("Router", el("span", routingOf(routing))),
        Object.entries(passed_over).map(([model, cause]) => row("Passed over", el("span", el("code", model), `: ${cause}`))),
        row("Model", answered_by && el("code", answered_by)),
        row("Parameters", pick !== REPLY && values(parameters)),
        more_calls.map(({ name, parameters, not_run }) =>
          row("Also picked", el("div", el("code", name), values(parameters), not_run && el("p", `Not run: ${not_run}`))),
        ),
        dropped_calls.map((reason) => row("Dropped", el("span", reason))),
      ),
    );
  },

  summarized: ({ events, summary, error, answered_by, usage }) =>
    step(
      error ? "summarized.failed" : "summarized",
      `${error ? "Could not summarize" : "Summarized"} ${count(events, "event")}`,
      [priceOf(usage)],
      el(
        "div.card",
        row("Model", answered_by && el("code", answered_by)),
        row("Summary", summary && el("p", { dir: "auto" }, summary)),
        row("Failure", error && el("span.fault", error)),
      ),
    ),

  ran({ name, target, parameters, outputs, failure, simulated, seconds, attempts = [], consent, background }) {
    const result = outputs?.constructor === Object ? values(outputs) : outputs !== null && el("code", value(outputs));
    const failed = consent && consent.outcome !== "approved" ? "Did not run " : "Failed ";
    return step(
      failure ? "ran.failed" : "ran",
      [failure ? failed : (BACKGROUND[background] ?? "Ran "), el("code", name)],
      [background && "in the background", simulated && "simulated", duration(seconds)],
      el(
        "div.card",
        row("Target", el("code", target)),
        row("Inputs", values(consent?.parameters ?? parameters)),
        consent && row("Asked", el("p", { dir: "auto" }, consent.question)),
        consent && row("Consent", el("span", outcomeOf(consent))),
        attempts.map((failed, at) => row(`Attempt ${at + 1}`, el("span", failed?.message ?? "Succeeded"))),
        row("Outputs", result),
        row("Failure", failure && el("span.fault", el("code", failure.kind), ` ${failure.message}`)),
        failure?.outcome_unknown && row("Outcome", el("span", "Unknown. It may have taken effect, so check before it is repeated.")),
      ),
    );
  },

  crashed: ({ error }) => step("ran.failed", ["Crashed ", el("code", error)], ["a bug in turnstep; see the worker's log"]),

  changed: ({ variable, before, after }) =>
    step("changed", ["Set ", el("code", variable), el("span.change", el("del", value(before)), " → ", el("ins", value(after)))], []),
};
