// The choice of agent for a new conversation. It is no dialog, so that typing can go on meanwhile.

import { el } from "./dom.js";

export function agentChoice(names, on) {
  const other = el("input", { required: true, maxLength: 200, autocomplete: "off", autocapitalize: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (other.value.trim()) on.chooseAgent(other.value.trim());
  };
  const label = names.length ? "Or another that the workers have" : "Its name, as the workers know it";
  return el(
    "section.agents",
    el("h2", "Choose an agent"),
    el("div", names.map((name) => el("button", { onclick: () => on.chooseAgent(name) }, name))),
    el("form", { onsubmit }, el("label", label, other), el("button", "Start")),
  );
}
