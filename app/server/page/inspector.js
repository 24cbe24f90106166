// The inspector's frame: which turn it shows, that turn's link to Temporal and its test, and how it covers a narrow screen.

import { $, el, narrow } from "./dom.js";
import { attempt } from "./notice.js";
import { drawTrace } from "./trace.js";

/** The number of the turn that was asked for. Unset, the inspector keeps up with the newest. */
let chosen = history.state?.turn ?? null;
let linked;

export function inspect(number) {
  chosen = number;
  // An entry in the browser's history, so that Back closes the inspector and does not leave the conversation.
  if (number && narrow.matches) history.pushState({ turn: number }, "");
}

/** Returns the number of the turn that it shows. */
export function drawInspector(conversation) {
  const turns = [...conversation.turns, conversation.running].filter(Boolean);
  const turn = turns.findLast(({ number, trace, error }) => (chosen ? number === chosen : trace.length || error));
  drawTrace(turn ?? null);
  drawLink(conversation, turn);
  offerTest(conversation, turn);
  cover();
  return turn?.number;
}

/** A finished turn may be in an earlier run than the conversation's own link opens. */
async function drawLink(conversation, turn) {
  const wanted = turn?.status ? turn : conversation.state?.link;
  if (wanted === linked) return;
  linked = wanted;
  $("temporal").hidden = true;
  const link = turn?.status ? await conversation.linkTo(turn.number).catch(() => null) : wanted;
  if (link && wanted === linked) Object.assign($("temporal"), { href: link, hidden: false });
}

/** Only a turn in which the agent chose something can be played again. */
function offerTest(conversation, turn) {
  $("save-test").hidden = !(turn?.status && !turn.origin && turn.trace.some(({ kind }) => kind === "selected"));
  $("save-test").onclick = () =>
    attempt(async () => {
      const href = URL.createObjectURL(new Blob([await conversation.specOf(turn.number)], { type: "application/yaml" }));
      el("a", { href, download: `turn-${turn.number}.yaml` }).click();
      URL.revokeObjectURL(href);
    });
}

const covers = () => document.body.classList.contains("inspecting");

function cover() {
  const covering = narrow.matches && Boolean(history.state?.turn);
  if (covering === covers()) return;
  document.body.classList.toggle("inspecting", covering);
  $("chat").inert = $("bar").inert = covering;
  (covering ? $("back") : document.querySelector(".inspect[aria-pressed=true]"))?.focus();
}

$("back").onclick = () => history.back();
narrow.addEventListener("change", cover);
addEventListener("popstate", cover);
addEventListener("keydown", ({ key }) => key === "Escape" && covers() && history.back());
