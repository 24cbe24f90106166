// Errors in the words of whoever reads the page, each with what to do about it.

import { sentence } from "./dom.js";

const REQUESTS = {
  unreachable: "The server does not answer. Check your connection, and that turnstep serve is running.",
  no_worker: "No worker is running, so the agent cannot answer. Start one with turnstep worker.",
  timeout: "The workers did not answer in time. Check that they are running. What you asked for may still happen.",
  too_large: "This is too large to send. Shorten it.",
  ended: "The conversation has ended.",
};

/** Why the server refused a request, or did not answer. */
export function explain({ kind, message }) {
  const [, most] = message.match(/^body\.text: String should have at most (\d+) characters/) ?? [];
  if (most) return `A message can have ${Number(most).toLocaleString("en")} characters at most. Shorten it, or send it in parts.`;
  const [, variable] = message.match(/^body\.variables\.(\w+).*: Input should be a finite number/) ?? [];
  if (variable) return `Variable "${variable}" got a number that is too large to keep.`;
  return REQUESTS[kind] ?? sentence(message.replaceAll(/\bbody\./g, "")) + (/[.?]$/.test(message) ? "" : ".");
}

/** Rows of `[pattern, (...groups) => [plain words for what it matched, advice]]`. The first that matches decides. */
const FAILURES = [
  [/None has no member /, () => [null, "A variable or an output has no value yet. Give it a default, or test it first with “is not None”."]],
  [/division by zero/, () => [null, "Test the divisor first."]],
  [/\(max_wait_seconds\)/, () => [null, "The model did not answer in time. Send the message again, or raise max_wait_seconds in turnstep.toml."]],
  [/\((max_model_calls|max_transitions)\)/, (name) => [null, `Look for a loop in the steps below, or raise ${name} in turnstep.toml.`]],
  [/\((max_\w+_tokens)\)/, (name) => [null, `Start a new conversation, or raise ${name} in turnstep.toml.`]],
  [/HTTP (?:429|5\d\d)/, () => [null, "The model’s provider is busy or down. Send the message again, or give the model a fallback."]],
  [/^\w+(?:Error|Exception): .*/s, () => ["turnstep itself failed", "This is no fault of the script. The worker’s log has the details to report."]],
];

/** Temporal puts a failure's type before its message, which says the same in words. */
export const withoutType = (error) => error.replace(/\b(?:ModelRejected|ModelUnavailable|InvalidRequest|InvalidSelection): /g, "");

/** Why a turn failed, as `{cause, advice}`. */
export function explainFailure(reported) {
  const error = withoutType(reported);
  const [pattern, reword] = FAILURES.find(([each]) => each.test(error)) ?? [];
  if (!pattern) return { cause: sentence(error) };
  const [words, advice] = reword(...error.match(pattern).slice(1));
  return { cause: sentence(words ? error.replace(pattern, () => words) : error), advice };
}
