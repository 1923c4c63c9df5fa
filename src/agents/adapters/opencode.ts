// Written by `bgctl agent install`, which replaces any edit.
// Gives opencode bgctl's tools and wakes. It imports only types, so it also loads offline.

import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join, relative, resolve } from "node:path";
import type { Hooks, Plugin, ToolContext } from "@opencode-ai/plugin";
import { Conversation, tools } from "./bgctl/bridge.ts";

/** Whom the user last addressed. A wake that left this out would go to the default agent. */
interface Addressee {
  agent: string;
  model: { providerID: string; modelID: string };
  variant?: string;
}

/** Every stretch of a line that could be a command. Cutting too finely only asks more often. */
function commandsIn(line: string): string[] {
  const lead = /^(\s+|[!{]\s|(if|then|elif|else|while|until|do|time)\s|\w+=\S*(\s|$))+/;
  const pieces = line.split(/[;|\n`()]|(?<![<>])&(?!>)/).map((piece) => piece.replace(lead, ""));
  return pieces.map((piece) => piece.trim()).filter((piece) => !/^(|done|fi|esac|})$/.test(piece));
}

/** A task is subject to the rules for the shell, so that it is no way around them. */
async function askLeave(input: Record<string, unknown>, context: ToolContext): Promise<void> {
  const ask = (permission: string, patterns: string[]) =>
    context.ask({ permission, patterns, always: [], metadata: input });
  await ask("bg_task", [String(input.action)]);
  const askShell = (line: string, first: string[] = []) =>
    ask("bash", [...first, line, ...commandsIn(line)]);
  // The task that reads it may be a shell.
  if (input.action === "send" && input.text) await askShell(String(input.text));
  if (input.action !== "spawn") return;
  const given = String(input.cwd ?? "").replace(/^~(?=\/|$)/, homedir());
  const folder = resolve(context.directory, given);
  if (relative(context.directory, folder).startsWith("..")) {
    await ask("external_directory", [join(folder, "*")]);
  }
  // A variable such as PATH or BASH_ENV changes what an allowed line runs, so it needs leave too.
  const settings = Object.keys(input.env || {}).map((name) => `export ${name}=…`);
  await askShell(String(input.command || "bgctl prompt"), settings);
}

export const Bgctl: Plugin = async ({ client, directory }) => {
  const offered = tools();
  const conversations = new Map<string, Conversation>();
  const addressees = new Map<string, Addressee>();
  const roots = new Map<string, string>();

  /** A subagent's tasks belong to the conversation that it works for. */
  const rootOf = async (id: string): Promise<string> => {
    const known = roots.get(id);
    if (known) return known;
    const parent = (await client.session.get({ path: { id } })).data?.parentID;
    const root = parent ? await rootOf(parent) : id;
    roots.set(id, root);
    return root;
  };
  const conversationOf = async (id: string): Promise<Conversation> => {
    const root = await rootOf(id);
    const found = conversations.get(root) ?? new Conversation("opencode", root, directory);
    conversations.set(root, found);
    return found;
  };
  const isRoot = async (id: string) => (await rootOf(id)) === id;

  const wake = async (id: string, text: string): Promise<boolean> => {
    const body = { ...addressees.get(id), parts: [{ type: "text" as const, text }] };
    const sent = await client.session.promptAsync({ path: { id }, body }).catch(() => undefined);
    return sent?.response.ok ?? false;
  };

  const tool: NonNullable<Hooks["tool"]> = {};
  for (const { name, description, inputSchema } of offered) {
    tool[name] = {
      description,
      // opencode takes JSON Schema in place of Zod, which its types do not say.
      args: inputSchema.properties as never,
      async execute(input, context) {
        if (name === "bg_task") await askLeave(input, context);
        const { sessionID, abort } = context;
        return (await conversationOf(sessionID)).call(name, input, await isRoot(sessionID), abort);
      },
    };
  }

  return {
    tool,
    // Left alone, it would make every argument a required one.
    async "tool.definition"({ toolID }, definition) {
      const ours = offered.find(({ name }) => name === toolID);
      if (ours) Object.assign(definition, { jsonSchema: ours.inputSchema });
    },
    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) env.OPENCODE_SESSION_ID = await rootOf(sessionID);
    },
    async "chat.message"({ sessionID, variant }, { message, parts }) {
      if (!(await isRoot(sessionID))) return;
      addressees.set(sessionID, { agent: message.agent, model: message.model, variant });
      const conversation = await conversationOf(sessionID);
      conversation.stopListening();
      const text = await conversation.newsForPrompt();
      if (!text) return;
      const id = `prt_${randomUUID()}`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    async "tool.execute.before"({ tool, sessionID }, { args }) {
      if (tool !== "bash") return;
      const { text } = await (await conversationOf(sessionID)).judge(args.command, false);
      if (text) throw new Error(text);
    },
    async "tool.execute.after"({ sessionID }, result) {
      // The result of an MCP tool has another shape.
      if (typeof result?.output !== "string" || !(await isRoot(sessionID))) return;
      const text = await (await conversationOf(sessionID)).newsForResult();
      if (text) result.output += `\n\n${text}`;
    },
    async event({ event }) {
      if (event.type === "message.part.updated") {
        const { part } = event.properties;
        const isResult = part.type === "tool" && /completed|error/.test(part.state.status);
        if (isResult || part.type === "text") conversations.get(part.sessionID)?.confirm();
      } else if (event.type === "session.idle" && !process.argv.slice(2).includes("run")) {
        const { sessionID } = event.properties;
        void conversations.get(sessionID)?.listen((text) => wake(sessionID, text));
      } else if (event.type === "session.deleted") {
        await conversations.get(event.properties.info.id)?.end();
      }
    },
    async dispose() {
      await Promise.all([...conversations.values()].map((conversation) => conversation.end()));
    },
  };
};
