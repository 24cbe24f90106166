// What users, agents and staff say, and what is still on its way.

import { mayPass } from "./api.js";
import { attachmentList } from "./attachments.js";
import { elapsed } from "./clock.js";
import { duration, el, sentence } from "./dom.js";
import { explain, withoutType } from "./errors.js";

/** `voice` is user, agent, staff or announcement. */
export function bubble(voice, speaker, text, attachments) {
  const name = el(voice === "user" ? "span.unseen" : "span.speaker", speaker);
  return el(`div.message.${voice}`, name, text && el("p.bubble", { dir: "auto" }, text), attachmentList(attachments));
}

const speakerOf = (voice, actor) => (voice === "staff" && actor) || [sentence(voice), actor].filter(Boolean).join(" by ");

/** A screen reader would start again at every word. It reads the reply when that comes. */
export function draft(agent, text) {
  const element = bubble("agent", agent, text);
  element.classList.add("draft");
  element.ariaHidden = true;
  return element;
}

/** What set a turn off. */
export function opening(turn) {
  if (turn.message !== null) return bubble("user", "User", turn.message, turn.attachments);
  if (turn.origin === "background") return el("p.note", "A background action has finished");
  // A card shows its own outcome, but for those of the first release, which recorded no consent.
  const [, answered] = (turn.status && !turn.origin && !turn.by_person && turn.message_id.match(/^(yes|no)-/)) || [];
  if (!answered || turn.trace.some(({ consent }) => consent)) return el("div", { hidden: true });
  return el("p.verdict", answered === "yes" ? "Confirmed" : "Declined");
}

export function answer(turn, agent, on) {
  const { confirmation: asked, replies } = turn;
  // The last reply is then the user's question, which its card shows.
  const said = asked && asked.approver !== "staff" && (!asked.question || asked.question === replies.at(-1)) ? replies.slice(0, -1) : replies;
  const voice = turn.by_person ? "staff" : turn.origin === "announcement" ? "announcement" : "agent";
  const tools = turn.actions.map((use) => use.name).join(" → ");
  return el(
    "div.answer",
    said.map((text) => bubble(voice, voice === "agent" ? agent : speakerOf(voice, turn.actor), text)),
    (turn.trace.length > 0 || turn.error || turn.stopped) &&
      inspectButton(
        turn,
        on,
        el("b", `Turn ${turn.number}`),
        turn.error && el("span.fault", "failed"),
        turn.stopped && el("span.fault", "stopped"),
        el("span.path", tools || turn.topic),
        el("span", duration(turn.seconds)),
      ),
  );
}

export function working(turn, retries, on) {
  const tries = retries.map(({ attempt, cause }) => el("li", el("b", `Attempt ${attempt}`), cause && `, since ${withoutType(cause)}`));
  return el(
    "div.answer.working",
    inspectButton(turn, on, dots(), el("span", turn.doing || "Working"), turn.started_at && quietly(elapsed(turn.started_at))),
    tries.length > 0 && el("ol.retries", tries),
  );
}

export const background = ({ name, started_at }) =>
  el("p.note.background", dots(), el("span", el("code", name), " runs in the background"), quietly(elapsed(started_at)));

const WAITS = { agent: "Choose an agent to send this", turn: "Queued", answer: "Waiting for an answer" };

/** A message of the outbox. */
export function unanswered(message, fault, waitsFor, on) {
  const { voice, body, at } = message;
  const element = bubble(voice, speakerOf(voice, body.actor), body.text, body.attachments);
  const action = (label, act) => el("button", { onclick: () => act(message) }, label);
  element.classList.add("unanswered");
  if (!fault) element.append(el("p.note", WAITS[waitsFor], waitsFor === "answer" && quietly(elapsed(at))));
  else {
    const gone = voice === "user" && ["ended", "not_found"].includes(fault.kind);
    const reuse = gone ? action("Use in a new conversation", on.reuse) : fault.kind !== "ended" && action("Edit", on.edit);
    element.append(
      el("p.fault", `${mayPass(fault) ? "It may not have arrived" : "Not sent"}. ${explain(fault)}`),
      el("div.actions", mayPass(fault) && action("Try again", on.retry), reuse, action("Discard", on.discard)),
    );
  }
  return element;
}

const inspectButton = (turn, on, ...label) =>
  el("button.inspect", { value: turn.number, title: "Show this turn’s trace", onclick: () => on.inspect(turn.number) }, label);

const dots = () => el("span.dots", el("i"), el("i"), el("i"));

/** The transcript is a live region, in which a clock would be read out every second. */
const quietly = (element) => Object.assign(element, { ariaHidden: true });
