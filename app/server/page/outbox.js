// What was sent from this tab and has no turn yet. It outlasts a reload, and goes out in the order it was written.

import { mayPass, newId, request } from "./api.js";
import { keep, recall } from "./storage.js";

const PAUSE_MS = 500;
const ROUTES = { user: "messages?wait=false", staff: "replies", announcement: "announcements" };
/** One for each conversation, since it goes on sending when the page has moved to another. */
const outboxes = new Map();

export const outboxOf = (path, changed) => outboxes.get(path) ?? outboxes.set(path, new Outbox(path, changed)).get(path);

class Outbox {
  /** Each is `{id, voice, body, at, accepted, fault}`. */
  messages;
  #path;
  #changed;
  #open = false;
  #sending = false;

  constructor(path, changed) {
    this.#path = path;
    this.#changed = changed;
    this.messages = recall(`outbox ${path}`) ?? [];
  }

  /** Nothing is sent before this, since a message would start the conversation with the default agent. */
  open() {
    this.#open = true;
    for (const message of this.messages) if (message.accepted) this.#look(message);
    this.#send();
  }

  add(voice, body) {
    this.messages.push({ id: newId(), voice, body, at: new Date().toISOString() });
    this.#save();
    this.#send();
  }

  /** A second try has the first one's key and question, so it is answered once and approves nothing newer. */
  retry(message) {
    Object.assign(message, { fault: null, at: new Date().toISOString() });
    this.#save();
    this.#send();
  }

  remove(id) {
    if (!this.messages.some((message) => message.id === id)) return;
    this.messages = this.messages.filter((message) => message.id !== id);
    this.#save();
  }

  async #send() {
    if (this.#sending || !this.#open) return;
    this.#sending = true;
    for (let message; (message = this.messages.find(({ accepted, fault }) => !accepted && !fault)); this.#save()) {
      try {
        await this.#post(message);
        message.accepted = true;
      } catch ({ kind, message: why }) {
        message.fault = { kind, message: why };
      }
    }
    this.#sending = false;
  }

  /** A reload breaks the connection too. The pause outlasts the page then, and the next one sends the message. */
  async #post({ id, voice, body }) {
    const post = () => request("POST", `${this.#path}/${ROUTES[voice]}`, { body, key: id });
    try {
      await post();
    } catch (problem) {
      if (problem.kind !== "unreachable") throw problem;
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      await post();
    }
  }

  /** Its turn may be older than those that the page has loaded. */
  async #look(message) {
    try {
      if ((await request("GET", `${this.#path}/messages/${message.id}`)).number) this.remove(message.id);
    } catch ({ kind, message: why }) {
      if (mayPass({ kind })) return;
      message.fault = { kind, message: why };
      this.#save();
    }
  }

  #save() {
    keep(`outbox ${this.#path}`, this.messages);
    this.#changed();
  }
}
