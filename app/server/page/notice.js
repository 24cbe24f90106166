// The banner: a request that failed, or else why the page is out of touch. Each goes once it no longer holds.

import { $, say } from "./dom.js";
import { explain } from "./errors.js";

let fault = null;
let outage = null;

/** Whether `work` succeeded. If not, the banner says why, until something else happens or it is dismissed. */
export async function attempt(work) {
  clearFault();
  try {
    await work();
    return true;
  } catch (problem) {
    showFault(problem);
    return false;
  }
}

export function showFault(problem) {
  fault = problem;
  draw();
}

export const clearFault = () => showFault(null);

export function showOutage(problem) {
  if (outage && !problem) fault = null; // It had the same cause.
  outage = problem;
  draw();
}

function draw() {
  const problem = fault ?? outage;
  $("notice").hidden = !problem;
  $("dismiss").hidden = !fault;
  say($("notice-text"), problem && explain(problem));
}

$("dismiss").onclick = clearFault;
