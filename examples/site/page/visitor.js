// Calling turnstep with a visitor's token, which the site's own back end gives.

let session; // a promise, so that two first requests do not begin two conversations

export const startOver = () => fetch("chat?new=true", { method: "POST" });

async function signIn() {
  const response = await fetch("chat", { method: "POST" }).catch(() => null);
  if (response?.ok) return response.json();
  session = null;
  throw new Error("the assistant is not available");
}

async function request(path, options, renewed = false) {
  const { url, token } = (await (session ??= signIn()));
  const headers = { ...options.headers, Authorization: `Bearer ${token}` };
  const response = await fetch(url + path, { ...options, headers });
  if (response.ok) return response;
  if (response.status !== 401 || renewed) throw new Error((await response.json()).message);
  session = null;
  return request(path, options, true);
}

/** Sent again under the same `id`, a message takes no second turn. */
export function send({ id, text, answers }) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": id };
  return request("/messages?wait=false", { method: "POST", headers, body: JSON.stringify({ text, answers }) });
}

/** The events after a turn, as `[name, data]`. EventSource is no use here, since it cannot send the token. */
export async function* events(after) {
  const response = await request(`/events?text=true&after=${after}`, {});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const blocks = (unread + piece.value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const field = (name) => block.split("\n").find((line) => line.startsWith(name))?.slice(name.length);
      if (field("event: ")) yield [field("event: "), JSON.parse(field("data: "))];
    }
  }
}
