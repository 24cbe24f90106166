// Which view the page shows. That is in its address, so a reload or a shared link finds it again.

import { drawChat } from "./chat.js";
import { drawComposer, onSend, rewrite, showComposer } from "./composer.js";
import { drawControls } from "./controls.js";
import { Conversation, newConversation } from "./conversation.js";
import { $, narrow } from "./dom.js";
import { followInbox, pauseInbox } from "./inbox.js";
import { drawInspector, inspect } from "./inspector.js";
import { attempt, clearFault, showOutage } from "./notice.js";
import { scrollToNewest } from "./scrolling.js";
import { drawVariables } from "./variables.js";

const INBOX = "#/inbox"; // In an id, a slash is escaped.
/** Null while the inbox is shown. */
let conversation = null;

const on = {
  inspect(number) {
    inspect(number);
    draw();
  },
  confirm(id, approved, asStaff) {
    inspect(null);
    $("text").focus();
    return attempt(() => conversation.confirm(id, approved, asStaff));
  },
  chooseAgent(name) {
    $("text").focus();
    conversation.choose(name);
  },
  retry(message) {
    $("text").focus();
    conversation.outbox.retry(message);
  },
  discard(message) {
    $("text").focus();
    conversation.outbox.remove(message.id);
  },
  edit(message) {
    on.discard(message);
    rewrite(message);
  },
  reuse(message) {
    on.discard(message);
    startAnother();
    rewrite(message);
  },
};

function draw(event) {
  if (!conversation) return;
  if (event === "turn" || event === "intervention") clearFault();
  entitle(conversation.state?.agent);
  showOutage(conversation.outage);
  drawControls(conversation);
  drawComposer();
  drawVariables(conversation);
  drawChat(conversation, drawInspector(conversation), on);
}

function entitle(name) {
  document.title = name ? `${name} · turnstep` : "turnstep";
  $("title").textContent = name ?? "turnstep";
}

/** It waits for nothing, so the first key that is pressed already goes to the right draft. */
function route() {
  if (!location.hash) history.replaceState(null, "", `#${newConversation({ offer: false })}`);
  pause();
  clearFault();
  showOutage(null);
  conversation = location.hash === INBOX ? null : new Conversation(idIn(location.hash), draw);
  document.body.classList.toggle("in-inbox", !conversation);
  if (conversation) {
    showComposer(conversation);
    draw();
    scrollToNewest();
    if (!narrow.matches) $("text").focus();
  } else {
    entitle("Inbox");
    $("inbox").focus();
  }
  follow();
}

function idIn(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return hash.slice(1); // A "%" that escapes nothing.
  }
}

function startAnother() {
  history.pushState(null, "", `#${newConversation({ offer: true })}`);
  inspect(null);
  route();
}

const follow = () => (conversation ? conversation.follow() : followInbox());
const pause = () => (conversation ? conversation.pause() : pauseInbox());

onSend(() => {
  inspect(null);
  clearFault();
  scrollToNewest();
});
$("new").onclick = ({ detail: clicks }) => {
  if (clicks < 2) startAnother();
  $("text").focus();
};
$("earlier").onclick = () => attempt(() => conversation.loadEarlier());
$("more").onclick = () => $("more").hidePopover();
for (const button of document.querySelectorAll("dialog .cancel")) button.onclick = () => button.closest("dialog").close();
// A browser allows six connections to one server, so tabs in the background give up theirs.
document.onvisibilitychange = () => (document.hidden ? pause() : follow());
window.onhashchange = () => {
  inspect(null);
  route();
};
route();
