// Where one writes: as the user, as staff, or to announce.
//
// Each voice has a draft of its own, and only the writer changes the voice. So no change of status, wherever it comes
// from, can send words under another name.

import { addAttachments, showAttachments, takeAttachments } from "./attachments.js";
import { $, say } from "./dom.js";
import { keep, recall } from "./storage.js";

const PLACEHOLDERS = { user: "Write a message", staff: "Reply to the user", announcement: "Tell the user, in the agent’s name" };
let conversation;
let voice;

const draftKey = () => `draft ${conversation.id} ${voice}`;

export function showComposer(next) {
  conversation = next;
  showAttachments(next.id);
  setVoice(recall(`voice ${next.id}`) ?? (next.ours ? "user" : "staff"));
}

export function setVoice(next) {
  voice = $("composer").elements.voice.value = $("composer").dataset.voice = next;
  keep(`voice ${conversation.id}`, voice);
  $("text").value = recall(draftKey()) ?? "";
  drawComposer();
}

/** After a hand-back, whoever began the conversation here is its user again, unless a reply is half written. */
export function leaveStaffVoice() {
  if (conversation.ours && voice === "staff" && !$("text").value) setVoice("user");
}

/** Put a message of the outbox back, after anything that is being written in its voice. */
export function rewrite(message) {
  setVoice(message.voice);
  setText([$("text").value, message.body.text].filter(Boolean).join("\n"));
  addAttachments(message.body.attachments ?? []);
  $("text").focus();
}

export function drawComposer() {
  const { ended } = conversation;
  $("text").placeholder = ended ? "Start a new conversation to write" : PLACEHOLDERS[voice];
  $("text").readOnly = $("attach").disabled = ended; // What was being written can still be copied.
  $("attach").hidden = $("attached").hidden = voice !== "user";
  $("send").disabled = !canSend();
  say($("hint"), !ended && !canSend() && "The agent has this conversation. Take it over to reply.");
}

const canSend = () => !conversation.ended && (voice !== "staff" || (conversation.state?.status ?? "escalated") === "escalated");

function setText(text) {
  $("text").value = text;
  keep(draftKey(), text);
}

export function onSend(sent) {
  $("composer").onsubmit = (event) => {
    event.preventDefault();
    if (!canSend()) return;
    const [text, attachments] = [$("text").value.trim(), voice === "user" ? takeAttachments() : []];
    if (!text && !attachments.length) return;
    conversation.say(voice, text, attachments);
    setText("");
    $("text").focus();
    sent();
  };
}

$("voices").onchange = ({ target }) => setVoice(target.value);
$("text").oninput = () => keep(draftKey(), $("text").value);
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
