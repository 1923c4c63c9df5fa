// Written by `bgctl agent install`, which replaces any edit.
// Runs bgctl for an agent's plugin: one line of JSON in, one out, and a second line in once the
// agent has what was said. Without that line, the wakes in it stay unread.

import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";

const PROGRAM = "bgctl";

export interface Tool {
  name: string;
  description: string;
  inputSchema: { type: "object"; properties: Record<string, object>; required: string[] };
}

export interface Answer {
  text?: string;
  isError?: boolean;
  /** A shell line to run in place of the one that was asked about. */
  command?: string;
}

/** An answer, and the process that holds its wakes until one of the two functions is called. */
export interface Held extends Answer {
  confirm(): void;
  release(): void;
}

type HookEvent = "start" | "prompt" | "before-tool" | "after-tool" | "idle" | "end";

/** None if bgctl has gone, so that the agent still starts. */
export function tools(): Tool[] {
  try {
    return JSON.parse(execFileSync(PROGRAM, ["agent", "tools"], { encoding: "utf8" }));
  } catch {
    return [];
  }
}

function ask(words: string[], input: object, signal?: AbortSignal): Promise<Held> {
  return new Promise((resolve) => {
    const child = spawn(PROGRAM, ["agent", ...words], { signal });
    const settle = (answer: Answer) =>
      resolve({
        ...answer,
        confirm: () => child.stdin.end("\n"),
        release: () => child.stdin.end(),
      });
    let complaint = "";
    child.stderr.on("data", (chunk) => {
      complaint += chunk;
    });
    createInterface({ input: child.stdout }).once("line", (line) => settle(JSON.parse(line)));
    const fail = (cause: string) =>
      settle(words[0] === "call" ? { text: cause, isError: true } : {});
    child.on("error", (error) => fail(error.message));
    child.on("close", () => fail(complaint || "bgctl gave no answer"));
    // It need not stay for the second line.
    child.stdin.on("error", () => {});
    child.stdin.write(`${JSON.stringify(input)}\n`);
  });
}

export class Conversation {
  private readonly agent: string;
  private readonly identity: { session_id: string; cwd: string };
  private hasStarted = false;
  private unconfirmed: Held[] = [];
  private listener?: AbortController;

  constructor(agent: string, id: string, cwd: string) {
    this.agent = agent;
    this.identity = { session_id: id, cwd };
  }

  /** Returns the reply, or throws it. With `isSeen` false it stands in for no wake. */
  async call(tool: string, input: object, isSeen: boolean, signal?: AbortSignal): Promise<string> {
    const tool_input = isSeen ? input : { ...input, bgctlAside: true };
    const asked = { ...this.identity, tool_name: tool, tool_input };
    const reply = this.hold(await ask(["call", this.agent], asked, signal));
    if (reply.isError) throw new Error(reply.text);
    return reply.text ?? "";
  }

  /** What is to go with a prompt. */
  async newsForPrompt(): Promise<string | undefined> {
    const event = this.hasStarted ? "prompt" : "start";
    this.hasStarted = true;
    return this.hold(await this.hook(event)).text;
  }

  /** What is to go with a tool's result. */
  async newsForResult(): Promise<string | undefined> {
    return this.hold(await this.hook("after-tool")).text;
  }

  /** A reason to refuse a shell line, another line to run, or neither. */
  judge(command: unknown, isPlainShell: boolean): Promise<Answer> {
    const asked = { tool_name: "bash", tool_input: { command }, is_plain_shell: isPlainShell };
    return this.hook("before-tool", asked);
  }

  /** Hands the next wakes to `wake`, which says whether it has passed them on. */
  async listen(wake: (text: string) => boolean | Promise<boolean>): Promise<void> {
    this.stopListening();
    // What the turn that has just ended never showed is unread.
    this.release();
    const listener = new AbortController();
    this.listener = listener;
    const news = await this.hook("idle", {}, listener.signal);
    if (listener.signal.aborted || !news.text) return;
    this.listener = undefined;
    this.hold(news);
    if (!(await wake(news.text))) news.release();
  }

  stopListening(): void {
    this.listener?.abort();
  }

  /** All that was handed out is now in the transcript. */
  confirm(): void {
    for (const held of this.unconfirmed.splice(0)) held.confirm();
  }

  release(): void {
    for (const held of this.unconfirmed.splice(0)) held.release();
  }

  async end(): Promise<void> {
    this.stopListening();
    this.release();
    await this.hook("end");
  }

  private hold(held: Held): Held {
    if (held.text) this.unconfirmed.push(held);
    return held;
  }

  private hook(event: HookEvent, more = {}, signal?: AbortSignal): Promise<Held> {
    return ask(["hook", this.agent, event], { ...this.identity, ...more }, signal);
  }
}
