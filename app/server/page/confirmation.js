// A confirmation's card: the call, its buttons while it waits, and then what came of it.

import { moment } from "./clock.js";
import { el, fields, sentence } from "./dom.js";
import { json } from "./json.js";

/** The records of consent, by their questions' ids. One that lapsed is in the state until the next turn takes it. */
export function outcomes({ state, turns, running }) {
  const entries = [...(state?.unreported ?? []), ...[...turns, running].flatMap((turn) => turn?.trace ?? [])];
  return new Map(entries.filter((entry) => entry.consent).map(({ consent }) => [consent.id, consent]));
}

export function confirmation({ id, name, parameters, question, approver, expires_at }, waits, consent, ours, on) {
  const decide = async (approved) => {
    buttons.disabled = true;
    buttons.disabled = await on.confirm(id, approved, approver === "staff" || !ours);
  };
  const buttons = el(
    "fieldset",
    el("button.primary", { onclick: () => decide(true) }, "Confirm"),
    el("button", { onclick: () => decide(false) }, "Decline"),
  );
  // A question that the binding does not word only lists the call, which the fields below do better.
  const worded = question && !question.startsWith("Please confirm: ");
  const forUser = [ours ? "Needs your confirmation" : "Waits for the user’s confirmation", "Asked for confirmation"];
  const labels = approver === "staff" ? ["Needs staff approval", "Asked staff"] : forUser;
  return el(
    waits ? "section.confirmation.waits" : "section.confirmation",
    el("header", el("p.label", labels[waits ? 0 : 1]), waits && el("p.note", el("span", "until ", moment(expires_at)))),
    el("h2", { dir: "auto" }, worded ? question : sentence(name.replaceAll("_", " "))),
    fields(parameters, visible),
    waits ? buttons : consent && el(`p.outcome.${consent.outcome}`, outcomeOf(consent)),
  );
}

function outcomeOf({ outcome, by, actor, cause }) {
  if (outcome === "lapsed") return `Lapsed, so it did not run. ${cause ?? "Nobody answered in time."}`;
  if (outcome === "withdrawn") return `Withdrawn, so it did not run. ${cause ?? ""}`.trim();
  return `${sentence(outcome)} by ${actor ?? (by === "staff" ? "staff" : "the user")}`;
}

/** A value on one line, with nothing in it that cannot be seen. */
function visible(value) {
  const unseen = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu;
  if (typeof value === "string" && value.search(unseen) < 0) return value;
  return json(value).replace(unseen, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
}
