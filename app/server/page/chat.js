// The conversation's side of the page.

import { attachmentList } from "./attachments.js";
import { $, count, duration, el, fields, sentence } from "./dom.js";

/** What is on the page, by key. An element stays while its version does, and so do focus and selected text. */
let drawn = new Map();

export function drawChat(conversation, chosen, on) {
  const log = $("turns");
  const scroller = $("scroller");
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  const before = drawn;
  drawn = new Map();
  for (const [name, version, make] of conversation ? items(conversation, on) : []) {
    const key = `${conversation.id} ${name} ${version}`;
    drawn.set(key, before.get(key) ?? make());
  }
  for (const [key, element] of before) if (!drawn.has(key)) element.remove();
  [...drawn.values()].forEach((element, at) => log.children[at] === element || log.insertBefore(element, log.children[at]));
  for (const button of log.querySelectorAll(".inspect")) button.ariaPressed = button.value === String(chosen);
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function* items({ state, turns, expired, running, drafts, outbox, ended }, on) {
  const written = [...drafts].map(([id, text]) => [`draft ${id}`, text.length, () => draft(text)]);
  if (expired) yield ["expired", expired, () => divider(`${count(expired, "earlier turn")} passed Temporal’s retention`)];
  else if (state.welcome && (turns[0]?.number ?? 1) === 1) yield ["welcome", "", () => bubble("agent", state.welcome)];

  let status = "open";
  for (const [at, turn] of (running ? [...turns, running] : turns).entries()) {
    const name = `turn ${turn.number}`;
    if (status === "escalated" && byAgent(turn)) yield [name, "back", () => divider("Handed back to the agent")];
    yield [name, "said", () => opening(turn)];
    if (turn === running) {
      yield* written.splice(0);
      yield [name, `doing ${turn.doing}`, () => working(turn, on)];
      status = "open";
      continue;
    }
    // Each turn that is taken while a question waits for staff repeats it. Only the newest gets its card.
    const asks = turn.confirmation !== null && turns[at + 1]?.confirmation?.id !== turn.confirmation.id;
    const waits = asks && turn.confirmation.id === state.confirmation?.id;
    yield [name, `answer ${asks} ${waits}`, () => answer(turn, asks, waits, on)];
    if (turn.status === "escalated" && byAgent(turn)) yield [name, "escalated", () => divider("Escalated to a person")];
    status = turn.status;
  }
  if (status === "escalated" && state.status === "open") yield ["back", "", () => divider("Handed back to the agent")];
  for (const message of outbox) {
    yield [message.id, message.fault, () => unanswered(message, ended, on)];
    if (!message.fault) yield* written.splice(0); // Words can come before the news that their turn has begun.
  }
  yield* written;
  if (ended) yield ["ended", "", () => divider("The conversation has ended")];
}

// While a conversation is escalated, its turns have no trace, but for a summary that was already being written.
const byAgent = (turn) => turn.trace.some(({ kind }) => kind !== "summarized");

const divider = (text) => el("p.divider", text);

function bubble(speaker, text, attachments) {
  const name = el(speaker === "person" ? "span.speaker" : "span.unseen", sentence(speaker));
  return el(`div.message.${speaker}`, name, text && el("p.bubble", { dir: "auto" }, text), attachmentList(attachments));
}

/** A screen reader would start again at every word. It reads the reply when that comes. */
function draft(text) {
  const element = bubble("agent", text);
  element.classList.add("draft");
  element.ariaHidden = true;
  return element;
}

function opening(turn) {
  if (turn.message !== null) return bubble("user", turn.message, turn.attachments);
  if (turn.by_person !== undefined ? turn.by_person : !/^(yes|no)-/.test(turn.message_id)) return el("div", { hidden: true });
  return el("p.verdict", turn.message_id.startsWith("no-") ? "Declined" : "Confirmed");
}

function working(turn, on) {
  const dots = el("span.dots", el("i"), el("i"), el("i"));
  return el("div.answer", inspectButton(turn, on, dots, el("span", turn.doing || "Working")));
}

function answer(turn, asks, waits, on) {
  // The last reply is the user's question, which the card shows.
  const replies = turn.confirmation && turn.confirmation.approver !== "staff" ? turn.replies.slice(0, -1) : turn.replies;
  const tools = turn.actions.map((use) => use.name).join(" → ");
  return el(
    "div.answer",
    replies.map((text) => bubble(turn.by_person ? "person" : "agent", text)),
    asks && confirmation(turn.confirmation, waits, on),
    (turn.trace.length > 0 || turn.error) &&
      inspectButton(
        turn,
        on,
        el("b", `Turn ${turn.number}`),
        turn.error && el("span.fault", "failed"),
        el("span.path", tools || turn.topic),
        el("span", duration(turn.seconds)),
      ),
  );
}

const inspectButton = (turn, on, ...label) =>
  el("button.inspect", { value: turn.number, title: "Show this turn’s trace", onclick: () => on.choose(turn.number) }, label);

function confirmation({ id, name, parameters, question, approver }, waits, on) {
  const decide = async (approved) => {
    buttons.disabled = true;
    buttons.disabled = await on.confirm(id, approved);
  };
  const buttons = el(
    "fieldset",
    el("button.primary", { onclick: () => decide(true) }, "Confirm"),
    el("button", { onclick: () => decide(false) }, "Decline"),
  );
  // A question that the binding does not word only lists the call, which the fields below do better.
  const worded = question && !question.startsWith("Please confirm: ");
  const labels = approver === "staff" ? ["Needs staff approval", "Asked staff"] : ["Needs your confirmation", "Asked for confirmation"];
  return el(
    waits ? "section.confirmation.waits" : "section.confirmation",
    el("p.label", labels[waits ? 0 : 1]),
    el("h3", { dir: "auto" }, worded ? question : sentence(name.replaceAll("_", " "))),
    fields(parameters, visible),
    waits && buttons,
  );
}

/** A value on one line, with nothing in it that cannot be seen. */
function visible(value) {
  const unseen = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu;
  if (typeof value === "string" && value.search(unseen) < 0) return value;
  return JSON.stringify(value).replace(unseen, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
}

function unanswered(message, ended, on) {
  const element = bubble(message.byPerson ? "person" : "user", message.text, message.attachments);
  element.classList.add("unanswered");
  if (message.fault) {
    const retry = !ended && el("button.quiet", { onclick: () => on.retry(message) }, "Try again");
    element.append(el("p.fault", `${sentence(message.fault)}. `, retry));
  }
  return element;
}
