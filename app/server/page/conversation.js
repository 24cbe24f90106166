// One conversation as the page knows it. The server's stream of events keeps it current.

import { actor } from "./actor.js";
import { Problem, events, mayPass, newId, request } from "./api.js";
import { outboxOf } from "./outbox.js";
import { keep, recall } from "./storage.js";

const RECONNECT_MS = 2000;

/** The id of a conversation that starts when it is first followed. With `offer`, several agents are a choice. */
export function newConversation({ offer }) {
  const id = `chat-${newId()}`;
  keep(`start ${id}`, { offer });
  keep(`ours ${id}`, true);
  return id;
}

export class Conversation {
  /** It needs a worker, and the turns do not, so it may stay null while they are shown. */
  state = null;
  turns = [];
  /** What staff did between turns, by id. */
  interventions = new Map();
  expired = 0;
  running = null;
  /** The running turn's retries so far, by step and attempt. */
  retries = new Map();
  /** The replies that are being written, by their drafts' ids. */
  drafts = new Map();
  /** The agents to choose from, while the conversation cannot start without a choice. */
  choices = null;
  /** Why the page is out of touch, if it is. */
  outage = null;
  loaded = false;
  #path;
  #changed;
  #stream = null;

  constructor(id, changed) {
    this.id = id;
    /** It was begun in this tab, so its user is whoever reads the page. */
    this.ours = recall(`ours ${id}`) !== null;
    this.#path = `conversations/${encodeURIComponent(id)}`;
    this.#changed = changed;
    this.outbox = outboxOf(this.#path, changed);
  }

  get ended() {
    return this.state?.status === "ended";
  }

  /** A turn is running, or about to. A lean selection holds back the news that its turn has begun. */
  get busy() {
    return !this.ended && this.loaded && (this.running !== null || this.outbox.messages.some(({ voice, fault }) => voice === "user" && !fault));
  }

  /** The id of the question that is on the page and waits, or "". */
  get #question() {
    const id = this.state?.confirmation?.id;
    return this.turns.some((turn) => id && turn.confirmation?.id === id) ? id : "";
  }

  choose(agent) {
    keep(`start ${this.id}`, { agent });
    this.choices = this.outage = null;
    this.#changed();
    this.follow();
  }

  async follow() {
    this.pause();
    const { signal } = (this.#stream = new AbortController());
    while (!signal.aborted) {
      try {
        if (!this.loaded) await this.#load();
        if (this.choices) return;
        const path = `${this.#path}/events?text=true&interventions=true&after=${this.turns.at(-1)?.number ?? 0}`;
        this.drafts.clear(); // A new stream gives each draft from its start.
        for await (const [name, data] of events(path, signal)) this.#take(name, data);
      } catch (problem) {
        if (signal.aborted) return;
        this.outage = problem;
        this.#changed();
        if (!mayPass(problem)) return;
      }
      if (this.ended) return;
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  pause() {
    this.#stream?.abort();
  }

  async loadEarlier() {
    const before = this.turns.length ? `?before=${this.turns[0].number}` : "";
    const { turns, expired, interventions = [] } = await request("GET", `${this.#path}/turns${before}`);
    this.expired = expired;
    this.turns.unshift(...turns.filter((turn) => turn.number < (this.turns[0]?.number ?? Infinity)));
    for (const each of interventions) this.interventions.set(each.id, each);
    for (const turn of turns) this.outbox.remove(turn.message_id);
    this.#changed();
  }

  say(voice, text, attachments) {
    this.outbox.add(voice, voice === "user" ? { text, attachments, answers: this.#question } : { text, actor: actor() });
  }

  /** A name makes it the staff's answer in the record, so the user's own has none. */
  confirm(id, approved, asStaff) {
    const body = { approved, actor: asStaff ? actor() : undefined };
    return request("POST", `${this.#path}/confirmations/${encodeURIComponent(id)}`, { body });
  }

  setVariables(variables) {
    return request("PATCH", this.#path, { body: { variables, actor: actor() } });
  }

  /** `route` is stop, take-over, hand-back, upgrade or end. */
  intervene(route) {
    return request("POST", `${this.#path}/${route}`, { body: { actor: actor() } });
  }

  async linkTo(number) {
    return (await request("GET", `${this.#path}/turns/${number}/link`)).link;
  }

  async specOf(number) {
    return (await request("GET", `${this.#path}/turns/${number}/test-case`)).spec;
  }

  async #load() {
    const start = recall(`start ${this.id}`);
    if (start) await this.#start(start);
    if (this.choices) return this.#changed();
    await this.loadEarlier();
    this.loaded = true;
    this.outbox.open();
    this.#changed();
  }

  async #start({ agent, offer }) {
    const { names, default: usual } = await request("GET", "agents");
    agent ??= offer && names.length > 1 ? null : usual;
    try {
      if (agent) this.state = await request("PUT", this.#path, { body: { agent } });
    } catch (problem) {
      if (problem.kind === "invalid") this.choices = names;
      throw problem;
    }
    this.outage = null;
    if (agent) keep(`start ${this.id}`, null);
    else this.choices = names;
  }

  #take(name, data) {
    switch (name) {
      case "problem":
        throw new Problem(data);
      case "state":
        this.state = data;
        this.outage = null;
        if (this.ended) this.#finishTurn();
        break;
      case "progress":
        this.running = data;
        if (data.retry) this.retries.set(`${data.trace.length} ${data.retry.attempt}`, data.retry);
        break;
      case "text":
        this.drafts.set(data.draft, (this.drafts.get(data.draft) ?? "") + data.delta);
        break;
      case "withdraw":
        this.drafts.delete(data.draft);
        break;
      case "intervention":
        this.interventions.set(data.id, data);
        break;
      case "turn":
        this.turns.push(data);
        this.#finishTurn();
        this.outbox.remove(data.message_id);
    }
    this.#changed(name);
  }

  #finishTurn() {
    this.running = null;
    this.retries.clear();
    this.drafts.clear();
  }
}
