// The transcript: what stands in it, and in which order.

import { agentChoice } from "./agents.js";
import { confirmation, outcomes } from "./confirmation.js";
import { $, count, drawList, el } from "./dom.js";
import { answer, background, bubble, draft, opening, unanswered, working } from "./messages.js";
import { divider, record } from "./records.js";

export function drawChat(conversation, chosen, on) {
  const listed = [...past(conversation, on), ...present(conversation, on)];
  drawList($("turns"), listed.map(([key, make]) => [`${conversation.id} ${key}`, make]));
  for (const button of $("turns").querySelectorAll(".inspect")) button.ariaPressed = button.value === String(chosen);
  $("earlier").hidden = !(conversation.turns[0]?.number > conversation.expired + 1);
}

const agentOf = ({ state }) => state?.agent ?? "Agent";

/** Pairs of a key, which changes with all that its element shows, and a function that makes the element. */
function* past(conversation, on) {
  const { state, turns, expired, choices } = conversation;
  const [agent, consents, first] = [agentOf(conversation), outcomes(conversation), turns[0]?.number ?? 1];
  const interventions = [...conversation.interventions.values()].sort((one, other) => new Date(one.at) - new Date(other.at));
  let escalated = false;

  function* recordsAfter(number) {
    for (const each of interventions.filter(({ after_turn = 0 }) => after_turn === number)) {
      escalated = { take_over: true, hand_back: false }[each.kind] ?? escalated;
      yield [`record ${each.id}`, () => record(each)];
    }
  }

  if (choices) yield ["choices", () => agentChoice(choices, on)];
  if (expired) yield [`expired ${expired}`, () => divider(`${count(expired, "earlier turn")} passed Temporal’s retention`)];
  else if (state?.welcome && first === 1) yield ["welcome", () => bubble("agent", agent, state.welcome)];
  yield* recordsAfter(first - 1);

  for (const [at, turn] of turns.entries()) {
    const { number, confirmation: asked } = turn;
    yield [`said ${number}`, () => opening(turn)];
    yield [`answer ${number} ${agent}`, () => answer(turn, agent, on)];
    // Each turn that is taken while a question waits repeats it. Only the newest gets its card.
    if (asked && turns[at + 1]?.confirmation?.id !== asked.id) {
      const consent = consents.get(asked.id);
      const waits = !consent && asked.id === state?.confirmation?.id; // The state comes after the turn.
      yield [`card ${number} ${waits} ${consent?.outcome}`, () => confirmation(asked, waits, consent, conversation.ours, on)];
    }
    if (turn.status === "escalated" && !escalated && byAgent(turn)) yield [`escalated ${number}`, () => divider("Escalated to a person")];
    escalated = turn.status === "escalated";
    yield* recordsAfter(number);
  }
}

const byAgent = (turn) => !turn.stopped && turn.trace.some(({ kind }) => kind === "entered" || kind === "selected");

function* present(conversation, on) {
  const { state, running, retries, drafts, outbox, interventions, choices, ended } = conversation;
  const agent = agentOf(conversation);
  const written = [...drafts].map(([id, text]) => [`draft ${id} ${text.length}`, () => draft(agent, text)]);
  if (running) {
    yield [`said ${running.number}`, () => opening(running)];
    yield* written.splice(0);
    yield [`doing ${running.number} ${running.doing} ${retries.size}`, () => working(running, [...retries.values()], on)];
  }
  const missing = conversation.outage?.kind === "not_found" ? conversation.outage : null;
  let behind = running !== null;
  for (const message of outbox.messages.filter(({ id }) => id !== running?.message_id)) {
    const fault = ended ? { kind: "ended", message: "" } : (message.fault ?? missing);
    const waitsFor = choices ? "agent" : behind ? "turn" : "answer";
    yield [`unanswered ${message.id} ${fault?.kind ?? waitsFor}`, () => unanswered(message, fault, waitsFor, on)];
    if (fault) continue;
    behind = true;
    yield* written.splice(0); // Words can come before the news that their turn has begun.
  }
  yield* written;
  for (const action of state?.background ?? []) yield [`background ${action.id}`, () => background(action)];
  if (ended && ![...interventions.values()].some(({ kind }) => kind === "end")) yield ["ended", () => divider("The conversation has ended")];
  if (!conversation.loaded && !choices && !conversation.outage) yield ["loading", () => el("p.note", "Opening the conversation…")];
}
