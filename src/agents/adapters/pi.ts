// Written by `bgctl agent install`, which replaces any edit.
// Gives pi bgctl's tools and wakes, and the commands /bg, /bg:stop and /bg:clear.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Conversation, tools } from "./bgctl/bridge.ts";

const message = (content: string) => ({ customType: "bgctl", content, display: true });

export default function (pi: ExtensionAPI): void {
  let current: Conversation | undefined;
  const conversation = (ctx: ExtensionContext) => {
    current ??= new Conversation("pi", ctx.sessionManager.getSessionId(), ctx.cwd);
    return current;
  };

  const listen = (ctx: ExtensionContext) => {
    // The other modes end after one answer.
    if (ctx.mode !== "tui" && ctx.mode !== "rpc") return;
    void conversation(ctx).listen((text) => {
      if (!ctx.isIdle()) return false;
      pi.sendMessage(message(text), { triggerTurn: true });
      return true;
    });
  };

  for (const { name, description, inputSchema } of tools()) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: inputSchema,
      async execute(_id, input, signal, _update, ctx) {
        const text = await conversation(ctx).call(name, input as object, true, signal);
        return { content: [{ type: "text", text }], details: {} };
      },
    });
  }

  const command = (name: string, description: string, input: (id: string) => object) =>
    pi.registerCommand(name, {
      description,
      async handler(words, ctx) {
        try {
          ctx.ui.notify(await conversation(ctx).call("bg_task", input(words.trim()), false));
        } catch (error) {
          ctx.ui.notify((error as Error).message, "error");
        }
      },
    });
  command("bg", "List the background tasks, or show one's log: /bg [TASK]", (id) => ({
    action: id ? "log" : "list",
    id,
  }));
  command("bg:stop", "Stop a background task: /bg:stop TASK", (id) => ({ action: "stop", id }));
  command("bg:clear", "Drop the finished background tasks", (id) => ({ action: "clear", id }));

  pi.on("session_start", (_event, ctx) => {
    // A new conversation is not to start talking before its user has.
    if (ctx.sessionManager.getEntries().some((entry) => entry.type === "message")) listen(ctx);
  });
  pi.on("before_agent_start", async (_event, ctx) => {
    conversation(ctx).stopListening();
    const news = await conversation(ctx).newsForPrompt();
    return news ? { message: message(news) } : undefined;
  });
  pi.on("agent_start", () => current?.stopListening());
  pi.on("tool_call", async (event, ctx) => {
    if (event.toolName !== "bash") return undefined;
    const shell = pi.getAllTools().find((tool) => tool.name === "bash");
    const isPlain = shell?.sourceInfo.source === "builtin";
    const { text, command } = await conversation(ctx).judge(event.input.command, isPlain);
    if (command) event.input.command = command;
    return text ? { block: true, reason: text } : undefined;
  });
  pi.on("tool_result", async (event, ctx) => {
    const text = await conversation(ctx).newsForResult();
    return text ? { content: [...event.content, { type: "text", text }] } : undefined;
  });
  pi.on("message_end", ({ message }) => {
    const isOurs = message.role === "custom" && message.customType === "bgctl";
    if (isOurs || message.role === "toolResult") current?.confirm();
  });
  pi.on("agent_settled", (_event, ctx) => listen(ctx));
  pi.on("session_shutdown", async (event) => {
    const closing = current;
    current = undefined;
    closing?.stopListening();
    if (event.reason === "reload") closing?.release();
    else await closing?.end();
  });
}
