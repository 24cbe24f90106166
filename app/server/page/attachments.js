// Attachments, which are addresses. The page never loads one: only a click on its link does.

import { $, el } from "./dom.js";
import { keep, recall } from "./storage.js";

const MOST = 10;
const WEB = /^https?:\/\/(?!\/)[!-~]+$/i;
const TYPES = new Map([
  ...["png", "jpeg", "gif", "webp"].map((extension) => [extension, `image/${extension}`]),
  ["jpg", "image/jpeg"],
  ["pdf", "application/pdf"],
  ["json", "application/json"],
  ["txt", "text/plain"],
  ["md", "text/markdown"],
  ["csv", "text/csv"],
]);

/** Those of the message that is being written. Like its text, they outlast a reload. */
let draft = [];
let draftKey;
let typeIsTyped = false;

export const attachmentList = (attachments = []) =>
  attachments.length > 0 && el("ul.attachments", attachments.map((attachment) => item(attachment)));

export function showAttachments(conversationId) {
  draftKey = `attachments ${conversationId}`;
  setDraft(recall(draftKey) ?? []);
}

export const addAttachments = (attachments) => setDraft([...draft, ...attachments]);

export function takeAttachments() {
  const taken = draft;
  setDraft([]);
  return taken;
}

function item({ url, media_type }, ...more) {
  const address = WEB.test(url) ? el("a", { href: url, title: url, target: "_blank", rel: "noreferrer" }, url) : url;
  return el("li", address, el("span.label", media_type), more);
}

function setDraft(attachments) {
  draft = attachments;
  keep(draftKey, draft);
  $("attached").replaceChildren(...draft.map((attachment) => item(attachment, removeButton(attachment))));
}

function removeButton(attachment) {
  const onclick = () => {
    setDraft(draft.filter((other) => other !== attachment));
    $("text").focus();
  };
  return el("button.quiet", { ariaLabel: `Remove ${attachment.url}`, onclick }, "×");
}

/** The address in ASCII. One that is so already stays as it is, since it may be signed. */
function typedUrl() {
  const typed = $("attach-url").value.trim();
  return WEB.test(typed) || !URL.canParse(typed) ? typed : new URL(typed).href;
}

function checkUrl() {
  const fault = WEB.test(typedUrl()) ? "" : "Give an http or https address.";
  $("attach-url").setCustomValidity(draft.length < MOST ? fault : `A message takes ${MOST} attachments.`);
}

$("attach").onclick = () => {
  $("attach-form").reset();
  typeIsTyped = false;
  checkUrl();
  $("attach-dialog").showModal();
};
$("attach-url").oninput = () => {
  checkUrl();
  const extension = typedUrl().split(/[?#]/)[0].split(".").at(-1).toLowerCase();
  if (!typeIsTyped) $("attach-type").value = TYPES.get(extension) ?? "";
};
$("attach-type").oninput = () => (typeIsTyped = $("attach-type").value !== "");
$("attach-form").onsubmit = (event) => {
  event.preventDefault();
  addAttachments([{ url: typedUrl(), media_type: $("attach-type").value }]);
  $("attach-dialog").close();
  $("text").focus();
};
