// The chat. All that anyone wrote goes into the page as text, never as HTML.

import { events, send, startOver } from "./visitor.js";

const $ = (id) => document.getElementById(id);
const bubble = (speaker, text) => Object.assign(document.createElement("p"), { className: speaker, textContent: text });
const STATUS = {
  confirming: "Waiting for our staff.",
  escalated: "One of our staff will answer here.",
  ended: "This chat has ended.",
};

const drafts = new Map();
const unanswered = new Map(); // the bubbles of messages that have not had their turn, by id
const answered = new Set();
let state = { status: "open", confirmation: null };
let lastTurn = 0;
let connected = true;
let failed = null;

const handlers = {
  state(now) {
    state = now;
    Object.assign($("welcome"), { textContent: now.welcome, hidden: !now.welcome });
  },
  progress({ message_id, message }) {
    if (message === null) return;
    if (!unanswered.has(message_id)) unanswered.set(message_id, bubble("customer", message));
    $("sent").append(unanswered.get(message_id));
  },
  text({ draft, delta }) {
    if (!drafts.has(draft)) drafts.set(draft, $("drafts").appendChild(bubble("agent draft", "")));
    drafts.get(draft).append(delta);
  },
  withdraw({ draft }) {
    forget(drafts, draft);
  },
  turn({ number, message_id, message, replies, by_person, status, confirmation }) {
    lastTurn = number;
    state = { status, confirmation };
    dropDrafts(); // The turn is the truth, and has the whole of each reply.
    forget(unanswered, message_id);
    answered.add(message_id);
    if (message) $("turns").append(bubble("customer", message));
    $("turns").append(...replies.map((reply) => bubble(by_person ? "agent person" : "agent", reply)));
  },
};

function forget(bubbles, id) {
  bubbles.get(id)?.remove();
  bubbles.delete(id);
}

function dropDrafts() {
  for (const draft of drafts.keys()) forget(drafts, draft);
}

function render() {
  const waiting = unanswered.size > 0 && state.status !== "ended";
  $("answers").hidden = !state.confirmation || waiting;
  $("text").disabled = $("send").disabled = state.status === "ended";
  const standing = state.confirmation ? "" : (STATUS[state.status] ?? "");
  $("status").textContent = !connected ? "Connecting…" : waiting ? "Working on it…" : standing;
}

async function follow() {
  for (let pause = 0.5; state.status !== "ended"; pause = Math.min(2 * pause, 15)) {
    try {
      for await (const [name, data] of events(lastTurn)) {
        if (name === "problem") break;
        [connected, pause] = [true, 0.5];
        handlers[name]?.(data);
        render();
      }
    } catch (error) {
      console.warn(error);
    }
    dropDrafts(); // The next stream sends any draft from its start.
    connected = state.status === "ended";
    render();
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
  }
}

async function say(text) {
  const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  const answers = state.confirmation?.id ?? ""; // The question on show, so that a late yes cannot approve another.
  const message = failed?.text === text ? failed : { id, text, answers }; // One that failed may have arrived after all.
  if (!answered.has(message.id) && !unanswered.has(message.id)) {
    unanswered.set(message.id, $("queued").appendChild(bubble("customer", text)));
  }
  [failed, $("problem").textContent] = [null, ""];
  render();
  try {
    await send(message);
  } catch (error) {
    forget(unanswered, message.id);
    [failed, $("problem").textContent] = [message, `Not sent: ${error.message}.`];
    $("text").value ||= text;
    render();
  }
}

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = $("text").value.trim();
  $("text").value = "";
  if (text) say(text);
});
for (const button of $("answers").children) button.addEventListener("click", () => say(button.value));
$("restart").addEventListener("click", () => startOver().then(() => location.reload()));
follow();
