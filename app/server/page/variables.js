// The dialog in which variables are set by hand. Each has a field of its own, so none can be left out by mistake.

import { $, el, say } from "./dom.js";
import { explain } from "./errors.js";
import { json, parse } from "./json.js";
import { showFault } from "./notice.js";

let conversation;
/** The form's fields, while the dialog is open: `{name, before, field}`. */
let rows = [];
let saving = null;

/** An edit that is sent during a turn waits behind it, and could not be cancelled. So none is sent then. */
export function drawVariables(shown) {
  if (shown !== conversation) $("variables-dialog").close();
  conversation = shown;
  const sent = saving === rows;
  $("variables-save").disabled = shown.busy || sent;
  $("variables-cancel").textContent = sent ? "Close" : "Cancel";
  const waits = shown.busy && "A turn is running. You can save when it has finished.";
  say($("variables-note"), sent ? "Sent. Closing this does not take it back." : waits);
}

function open() {
  rows = Object.entries(conversation.state.variables).map(([name, value]) => {
    const before = json(value, 2);
    return { name, before, field: el("textarea", { name, value: before, rows: 1, spellcheck: false, autocapitalize: "off" }) };
  });
  const labels = rows.map(({ name, field }) => el("label", el("code", name), field));
  $("variables").replaceChildren(...(labels.length ? labels : [el("p", "This agent has no variables.")]));
  say($("variables-fault"), "");
  drawVariables(conversation);
  $("variables-dialog").showModal();
}

function valueOf({ name, field }) {
  try {
    return parse(field.value);
  } catch {
    field.focus();
    const advice = field.value.trim() ? 'is not JSON. Put text and dates in "double quotes"' : "is empty. Write null to clear it";
    throw new Error(`The value of ${name} ${advice}`);
  }
}

async function save(event) {
  event.preventDefault();
  const edited = rows;
  try {
    const changed = edited.filter(({ before, field }) => field.value !== before).map((row) => [row.name, valueOf(row)]);
    saving = edited;
    say($("variables-fault"), "");
    drawVariables(conversation);
    if (changed.length) await conversation.setVariables(Object.fromEntries(changed));
    if (rows === edited) $("variables-dialog").close();
  } catch (problem) {
    if (rows === edited && $("variables-dialog").open) say($("variables-fault"), explain(problem));
    else showFault(problem);
  }
  saving = null;
  drawVariables(conversation);
}

$("edit-variables").onclick = open;
$("variables-form").onsubmit = save;
