// The transcript's marks of what happened between turns.

import { moment } from "./clock.js";
import { el, fields, sentence } from "./dom.js";
import { json } from "./json.js";

const DONE = {
  stop: "Stopped",
  take_over: "Taken over",
  hand_back: "Handed back to the agent",
  upgrade: "Moved to the newest script",
  set_variables: "Variables set",
  end: "Ended",
};

export const divider = (...text) => el("p.divider", el("span", ...text));

/** What staff did, who, and when. */
export function record({ kind, actor, at, variables }) {
  const done = DONE[kind] ?? sentence(kind.replaceAll("_", " "));
  return el("div.record", divider(el("b", actor ? `${done} by ${actor}` : done), " · ", moment(at)), fields(variables ?? {}, json));
}
