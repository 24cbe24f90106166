// AG-UI's own client. Each line of input is one run, and each line of output what the client then holds.

const { HttpAgent } = require("@ag-ui/client");
const { createInterface } = require("node:readline");

const agents = new Map();

async function run({ name, config, add, parameters, hangUp }) {
  if (!agents.has(name)) agents.set(name, new HttpAgent(config));
  const agent = agents.get(name);
  const events = [];
  const warnings = [];
  console.warn = (...words) => warnings.push(words.join(" "));
  console.error = () => {};
  agent.addMessages(add);
  const subscriber = {
    onEvent: ({ event }) => void events.push(event),
    onMessagesChanged: ({ messages }) => void (hangUp && messages.at(-1).content.startsWith(hangUp) && agent.abortRun()),
  };
  const thrown = await agent.runAgent(parameters, subscriber).then(() => null, String);
  return { events, warnings, thrown, messages: agent.messages, interrupts: agent.pendingInterrupts };
}

(async () => {
  for await (const line of createInterface({ input: process.stdin })) console.log(JSON.stringify(await run(JSON.parse(line))));
})();
