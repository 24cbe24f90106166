// The server's API. Paths are relative, so the page works behind a proxy's prefix.

import { $, ask } from "./dom.js";
import { parse } from "./json.js";

export class Problem extends Error {
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

const UNREACHABLE = { kind: "unreachable", message: "the server does not answer" };
const unreachable = () => Promise.reject(new Problem(UNREACHABLE));

/** Whether the same request may succeed later. It may also have taken effect already. */
export const mayPass = ({ kind }) => ["unreachable", "unavailable", "no_worker", "timeout", "internal"].includes(kind);

// crypto.randomUUID exists only on secure origins.
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export async function request(method, path, options) {
  const response = await respond(method, path, options);
  return response.status === 204 ? null : parse(await response.text().catch(unreachable));
}

/** Server-sent events as `[name, data]`. EventSource is no use here, since it cannot send the token. */
export async function* events(path, signal) {
  const reader = (await respond("GET", path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const blocks = (unread + value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const field = (name) => block.split("\n").find((line) => line.startsWith(name))?.slice(name.length);
      if (field("event: ")) yield [field("event: "), parse(field("data: "))];
    }
  }
}

async function respond(method, path, { body, key, signal } = {}) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = {
      ...(body && { "Content-Type": "application/json" }),
      ...(key && { "Idempotency-Key": key }),
      ...(token && { Authorization: `Bearer ${token}` }),
    };
    const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(unreachable);
    if (response.ok) return response;
    if (response.status !== 401) throw new Problem(await response.json().catch(() => UNREACHABLE));
    await askForToken(token !== null);
  }
}

async function askForToken(refused) {
  $("token-fault").hidden = !refused;
  const closed = ask($("token-dialog"));
  $("token").select();
  await closed;
  if ($("token").validity.valid) sessionStorage.setItem("token", $("token").value.trim());
}
