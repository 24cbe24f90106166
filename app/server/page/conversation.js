// One conversation as the page knows it. The server's stream of events keeps it current.

import { Problem, events, newId, request } from "./api.js";

const RECONNECT_MS = 2000;

export class Conversation {
  state = null;
  turns = [];
  expired = 0;
  running = null;
  /** The replies that are being written, by their drafts' ids. */
  drafts = new Map();
  /** What was typed here and has no turn yet: `{id, text, attachments, byPerson, answers, fault}`. */
  outbox = [];
  /** Why the stream is down, if it is. */
  outage = null;
  #path;
  #changed;
  #stream = null;

  constructor(id, changed) {
    this.id = id;
    this.#path = `conversations/${encodeURIComponent(id)}`;
    this.#changed = changed;
  }

  get ended() {
    return this.state.status === "ended";
  }

  /** The id of the question that is on the page and waits, or "". */
  get #question() {
    const id = this.state.confirmation?.id;
    return this.turns.some((turn) => id && turn.confirmation?.id === id) ? id : "";
  }

  async start(agent) {
    this.state = await request("PUT", this.#path, { body: { agent } });
  }

  async load() {
    this.state = await request("GET", this.#path);
    await this.loadEarlier();
  }

  async loadEarlier() {
    const before = this.turns.length ? `?before=${this.turns[0].number}` : "";
    const { turns, expired } = await request("GET", `${this.#path}/turns${before}`);
    this.expired = expired;
    this.turns.unshift(...turns.filter((turn) => turn.number < (this.turns[0]?.number ?? Infinity)));
  }

  async follow() {
    this.pause();
    const { signal } = (this.#stream = new AbortController());
    while (!signal.aborted) {
      try {
        const path = `${this.#path}/events?text=true&after=${this.turns.at(-1)?.number ?? 0}`;
        this.drafts.clear(); // A new stream gives each draft from its start.
        for await (const [name, data] of events(path, signal)) this.#take(name, data);
      } catch (problem) {
        if (signal.aborted) return;
        this.outage = problem.message;
        this.#changed();
      }
      if (this.ended) return;
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  pause() {
    this.#stream?.abort();
  }

  async say(text, attachments, byPerson) {
    const message = { id: newId(), text, attachments, byPerson, answers: this.#question };
    this.outbox.push(message);
    await this.deliver(message);
  }

  /** A second try has the first one's key and question, so it is answered once and approves nothing newer. */
  async deliver(message) {
    message.fault = null;
    this.#changed();
    const route = message.byPerson ? "replies" : "messages?wait=false";
    const { text, attachments, answers } = message;
    const body = message.byPerson ? { text } : { text, attachments, answers };
    try {
      await request("POST", `${this.#path}/${route}`, { body, key: message.id });
    } catch (problem) {
      message.fault = problem.message;
      this.#changed();
    }
  }

  confirm(id, approved) {
    return request("POST", `${this.#path}/confirmations/${encodeURIComponent(id)}`, { body: { approved } });
  }

  setVariables(variables) {
    return request("PATCH", this.#path, { body: { variables } });
  }

  handBack() {
    return request("POST", `${this.#path}/hand-back`);
  }

  end() {
    return request("POST", `${this.#path}/end`);
  }

  #take(name, data) {
    if (name === "problem") throw new Problem(data);
    if (name === "state") this.state = data;
    if (name === "progress") this.running = data;
    if (name === "text") this.drafts.set(data.draft, (this.drafts.get(data.draft) ?? "") + data.delta);
    if (name === "withdraw") this.drafts.delete(data.draft);
    if (name === "turn") this.turns.push(data);
    if (name === "turn") this.drafts.clear();
    if (name === "turn" || this.ended) this.running = null;
    this.outbox = this.outbox.filter((message) => message.id !== data.message_id);
    if (this.ended) for (const message of this.outbox) message.fault = "the conversation has ended";
    this.outage = null;
    this.#changed();
  }
}
