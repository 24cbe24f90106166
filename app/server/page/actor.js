// The name under which this browser's user acts as staff. It is asked for once, and goes into the record.

import { $, ask } from "./dom.js";

export const actor = () => localStorage.getItem("actor") || undefined;

function draw() {
  $("actor").textContent = actor() ?? "Your name";
  $("actor").ariaLabel = actor() ? `Your name: ${actor()}` : null;
}

$("actor").onclick = async () => {
  $("actor-name").value = actor() ?? "";
  if (await ask($("actor-dialog"))) localStorage.setItem("actor", $("actor-name").value.trim());
  draw();
};
addEventListener("storage", draw);
draw();
