// Drives every action of `bgctl mcp` with the official MCP client. Run by `test_sdk.py`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

async function connect(): Promise<Client> {
  const client = new Client({ name: "sdk", version: "1" });
  const env = process.env as Record<string, string>;
  await client.connect(new StdioClientTransport({ command: "bgctl", args: ["mcp"], env }));
  return client;
}

let client = await connect();

async function call(input: Record<string, unknown>, name = "bg_task", isError = false) {
  const result = await client.callTool({ name, arguments: input });
  const [{ text }] = result.content as { text: string }[];
  assert.equal(result.isError, isError, text);
  return text;
}

async function spawn(command: string, more = {}): Promise<string> {
  return (await call({ action: "spawn", command, ...more })).match(/task (\d+)/)?.[1] ?? "";
}

const { tools } = await client.listTools();
assert.deepEqual(
  tools.map((tool) => tool.name),
  ["bg_task", "bg_status"],
);
assert.equal(tools[0].annotations?.destructiveHint, true);

const echo = await spawn("echo ready; read -r line; echo got $line; exit 3", { stdin: true });
assert.match(await call({ action: "wait", id: echo, notifyPattern: "READY" }), /> ready/);
assert.match(await call({ action: "list" }), /running/);
// Sent while the wait is in flight, or just before it.
const waiting = call({ action: "wait", id: echo });
assert.match(await call({ action: "send", id: echo, text: "this" }), /Sent/);
assert.match(await waiting, /failed \(exit 3\)[\s\S]*> got this/);
assert.match(await call({ action: "log", id: echo }), /> ready\n> got this/);
assert.match(await call({ action: "log", id: echo }, "bg_status"), /> ready/);

for (const tool of ["bg_task", "bg_status"]) {
  await spawn("sleep 600", { title: tool });
  assert.match(await call({ action: "wait", id: tool, timeoutSeconds: 0.05 }), /goes on/);
  const pid = Number((await call({ action: "list" }, tool)).match(/pid (\d+)/)?.[1]);
  assert.match(await call({ action: "stop", pid }, tool), /stopped/);
}
assert.match(await call({ action: "clear" }), /^Cleared 3 finished tasks\.$/);
assert.match(await call({ action: "spawn" }, "bg_task", true), /command/);

// A wait that is cancelled shows nothing, so its task's end goes to the next conversation.
const late = await spawn("read -r line; echo late", { stdin: true });
const input = { name: "bg_task", arguments: { action: "wait", id: late } };
await assert.rejects(client.callTool(input, undefined, { timeout: 200 }));
await client.close();
execFileSync("bgctl", ["send", late, "go"]);
execFileSync("bgctl", ["wait", late]);
client = await connect();
assert.match(await call({ action: "list" }), /\[bgctl\] task \d+ .* completed[\s\S]*> late/);
assert.doesNotMatch(await call({ action: "list" }), /\[bgctl\]/);
await client.close();
console.log("every action works");
