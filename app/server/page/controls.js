// A conversation's status, and the buttons with which staff step in.

import { leaveStaffVoice, setVoice } from "./composer.js";
import { $, ask, say, sentence } from "./dom.js";
import { attempt } from "./notice.js";

let conversation;
/** The conversation that is being handed back from here. */
let returning = null;

export function drawControls(shown) {
  conversation = shown;
  const status = shown.state?.status;
  const closed = !status || shown.ended;
  if (shown === returning && status !== "escalated") {
    returning = null;
    leaveStaffVoice();
  }
  $("status").className = `status of-chat ${status}`;
  say($("status"), status && sentence(status));
  $("stop").hidden = !shown.busy;
  $("take-over").hidden = closed || status === "escalated";
  $("hand-back").hidden = status !== "escalated";
  $("edit-variables").disabled = $("upgrade").disabled = closed;
  $("end").disabled = !shown.loaded || shown.ended;
}

/** The button's id is its route. It takes no second press while the first is under way. */
async function intervene(route) {
  if ($(route).ariaDisabled) return;
  $(route).ariaDisabled = true;
  await attempt(() => conversation.intervene(route));
  $(route).ariaDisabled = null;
}

// Each of these three buttons goes when it has worked, so the focus moves on at once.
$("stop").onclick = () => {
  $("text").focus();
  intervene("stop");
};
$("take-over").onclick = () => {
  setVoice("staff");
  $("text").focus();
  intervene("take-over");
};
$("hand-back").onclick = () => {
  returning = conversation;
  $("text").focus();
  intervene("hand-back");
};
$("upgrade").onclick = () => intervene("upgrade");
$("end").onclick = async () => {
  const asked = conversation;
  if ((await ask($("end-dialog"))) && asked === conversation) intervene("end");
};
