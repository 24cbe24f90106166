// The inspector: why one turn did what it did.

import { $, count, duration, el, fields, json, sentence } from "./dom.js";

const REPLY = "send_message";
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
  const time = turn.status ? duration(turn.seconds) : "Running";
  return [time, count(selections.length, "selection"), count(tokens, "token"), priceOf(...usages)].filter(Boolean).join(" · ");
}

function priceOf(...usages) {
  const costs = usages.flatMap((usage) => usage.cost ?? []);
  const total = costs.reduce((sum, cost) => sum + cost, 0);
  return costs.length > 0 && `cost ${total.toLocaleString("en", { maximumSignificantDigits: 3 })}`;
}

function sections(turn) {
  const variables = fields(turn.variables ?? {});
  // The rest of a confirmed turn goes on in its topic without entering it.
  const resumed = turn.topic && !turn.trace.some(({ kind }) => kind === "entered") && STEPS.entered(turn);
  const asked = turn.confirmation && step("asked", ["Asked to confirm ", el("code", turn.confirmation.name)], []);
  return [
    turn.error && el("div.failure", el("b", "The turn failed"), turn.error),
    el("ol.steps", resumed, turn.trace.map((entry) => STEPS[entry.kind]?.(entry)), asked),
    variables && el("section.after", el("h3.label", "Variables after this turn"), variables),
  ];
}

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
          el("p", { dir: "auto" }, instructions || "None"),
        ),
        row("Offered", chips.length ? el("ul.chips", chips) : el("span", entry.left_out ? "Not known" : "No tools")),
        row("Left out", entry.left_out > 0 && el("span", `${count(entry.left_out, "tool")}, by the shortlist`)),
        row("Ranking", entry.no_embeddings && el("span", `By words alone: ${entry.no_embeddings}`)),
        row("Withheld", reasons.length > 0 && el("ul.withheld", reasons)),
        routing && row("Router", el("span", routingOf(routing))),
        Object.entries(passed_over).map(([model, cause]) => row("Passed over", el("span", el("code", model), `: ${cause}`))),
        row("Model", answered_by && el("code", answered_by)),
        row("Parameters", pick !== REPLY && fields(parameters)),
        more_calls.map(({ name, parameters, not_run }) =>
          row("Also picked", el("div", el("code", name), fields(parameters), not_run && el("p", `Not run: ${not_run}`))),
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

  ran({ name, target, parameters, outputs, failure, simulated, seconds, attempts = [], consent }) {
    const result = outputs?.constructor === Object ? fields(outputs) : outputs !== null && el("code", json(outputs));
    return step(
      failure ? "ran.failed" : "ran",
      [failure ? "Failed " : "Ran ", el("code", name)],
      [simulated && "simulated", duration(seconds)],
      el(
        "div.card",
        row("Target", el("code", target)),
        row("Inputs", fields(consent?.parameters ?? parameters)),
        consent && row("Asked", el("p", { dir: "auto" }, consent.question)),
        consent && row("Consent", el("span", outcomeOf(consent))),
        attempts.map((failed, at) => row(`Attempt ${at + 1}`, el("span", failed?.message ?? "Succeeded"))),
        row("Outputs", result),
        row("Failure", failure && el("span.fault", el("code", failure.kind), ` ${failure.message}`)),
      ),
    );
  },

  crashed: ({ error }) => step("ran.failed", ["Crashed ", el("code", error)], ["a bug in turnstep; see the worker's log"]),

  changed: ({ variable, before, after }) =>
    step("changed", ["Set ", el("code", variable), el("span.change", el("del", json(before)), " → ", el("ins", json(after)))], []),
};
