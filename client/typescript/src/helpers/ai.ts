/** The Vercel AI SDK: gates `generateText` and `streamText` in `toolApproval`. Read against ai 7.1.5. */

import type { generateText, ModelMessage, streamText, ToolApprovalStatus, ToolSet } from "ai";

import { ConfigurationError, Suspended } from "../errors.js";
import { randomHex } from "../hashes.js";
import { stringify } from "../json.js";
import { argsOf, Desk, isNamed, NOT_RUN, type AnyRun, type Call } from "./desk.js";

export interface GatedOptions {
  /** The tools to ask about, besides those with `needsApproval`. By default all, so that the policy decides. */
  tools?: readonly string[];
  /** Store these messages when the run suspends. To resume, pass them as `messages`. */
  save?: (messages: ModelMessage[]) => unknown;
}

type Options = Parameters<typeof generateText<ToolSet>>[0];
type Event<Name extends keyof Options> = Parameters<Extract<Options[Name], (event: never) => unknown>>[0];
type ToolCall = { toolCallId: string; toolName: string; input: unknown; providerExecuted?: boolean; invalid?: boolean };

/** The same function, recorded in `run`. Its tools run only once approved. */
export function gated<Generate extends typeof generateText | typeof streamText>(
  run: AnyRun,
  generate: Generate,
  options: GatedOptions = {},
): Generate {
  const desk = new Desk(run, options.save, NOT_RUN);
  return ((given: Options) => {
    const generation = new Generation(desk, given, options);
    const result = (generate as (options: Options) => unknown)(generation.options());
    if (!(result instanceof Promise)) return result;
    return result.then((value: unknown) => (generation.stop ? Promise.reject(generation.stop) : value));
  }) as unknown as Generate;
}

/** One call of `generateText` or `streamText`. */
class Generation {
  /** What to throw when the SDK returns, as it swallows the errors of its callbacks. */
  stop: unknown;
  readonly #input: ModelMessage[];
  readonly #responses: ModelMessage[] = [];
  /** The calls that the SDK is about to decide on, where it has told of them beforehand. */
  #batch: ToolCall[];
  readonly #calls = new Map<string, Call>();
  #isResuming = true;
  #modelCall = "";

  constructor(
    private readonly desk: Desk,
    private readonly given: Options,
    private readonly settings: GatedOptions,
  ) {
    if (given.toolApproval)
      throw new ConfigurationError("Foldline sets `toolApproval`. Name the `tools` to ask about.");
    const unknown = settings.tools?.find((name) => !given.tools?.[name]?.execute);
    if (unknown) throw new ConfigurationError(`There is no tool "${unknown}" with an \`execute\` to gate.`);
    const input = given.messages ?? given.prompt ?? [];
    this.#input = typeof input === "string" ? [{ role: "user", content: input }] : input;
    this.#batch = approvedIn(this.#input);
    const turn = this.#input.slice(this.#input.findLastIndex(({ role }) => role !== "user") + 1);
    for (const { content } of turn) desk.userSaid(content);
  }

  options(): Options {
    const { desk, given } = this;
    // The SDK also takes each callback under an older name, which ours would hide.
    const also = <T>(ours: (event: T) => unknown, ...theirs: (((event: T) => unknown) | undefined)[]) => {
      return async (event: T) => void (await Promise.all([ours(event), theirs.find(Boolean)?.(event)]));
    };
    return {
      ...given,
      toolApproval: ({ toolCall, messages }) => this.#decide(toolCall, messages),
      prepareStep: async (step) => {
        if (this.#isResuming) this.#responses.push(...step.responseMessages);
        [this.#isResuming, this.#batch] = [false, []];
        this.#calls.clear();
        await desk.obey().catch((error: unknown) => Promise.reject(desk.endRun(error)));
        return given.prepareStep?.(step);
      },
      onLanguageModelCallStart: also(
        ({ modelId }) => desk.modelAsked(modelId, (this.#modelCall = randomHex(8))),
        given.onLanguageModelCallStart,
        given.experimental_onLanguageModelCallStart,
      ),
      onLanguageModelCallEnd: also(
        (event) => this.#answered(event),
        given.onLanguageModelCallEnd,
        given.experimental_onLanguageModelCallEnd,
      ),
      onToolExecutionStart: also(
        ({ toolCall }) => desk.begin(this.#callOf(toolCall)),
        given.onToolExecutionStart,
        given.experimental_onToolCallStart,
      ),
      onToolExecutionEnd: also(
        ({ toolOutput }) => this.#returned(toolOutput),
        given.onToolExecutionEnd,
        given.experimental_onToolCallFinish,
      ),
      onStepEnd: also((step) => this.#stepEnded(step), given.onStepEnd, given.onStepFinish),
    };
  }

  /** `undefined` runs the tool. So does anything but "denied" when the SDK asks again about an approved call. */
  async #decide(toolCall: ToolCall, messages: ModelMessage[]): Promise<ToolApprovalStatus> {
    const tool = this.given.tools?.[toolCall.toolName];
    if (!tool?.execute || toolCall.providerExecuted) return tool?.needsApproval ? "user-approval" : undefined;
    if (this.stop) return "user-approval";
    const batch = [...this.#batch.splice(0), toolCall].filter((each) => this.#isGated(each));
    try {
      if (this.desk.waits || !(batch.length || this.#isResuming)) await this.desk.obey();
      await this.desk.ask([...new Set(batch.map((each) => this.#callOf(each, messages)))]);
      if (!this.#isGated(toolCall)) return undefined;
      const verdict = await this.desk.settle(this.#callOf(toolCall));
      return verdict.runs ? "approved" : { type: "denied", reason: verdict.reason };
    } catch (error) {
      if (!(error instanceof Suspended)) throw this.desk.endRun(error);
      if (this.#isResuming) throw error;
      this.stop = error;
      return "user-approval";
    }
  }

  #isGated({ toolName, providerExecuted, invalid }: ToolCall): boolean {
    const tool = this.given.tools?.[toolName];
    if (!tool?.execute || providerExecuted || invalid) return false;
    return Boolean(tool.needsApproval) || isNamed(toolName, this.settings.tools);
  }

  #callOf({ toolCallId: id, toolName: tool, input }: ToolCall, messages: ModelMessage[] = []): Call {
    const nth = partsOf(messages).filter((part) => part.type === "tool-result" && part.toolCallId === id).length;
    const call = { id, tool, args: argsOf(input), nth };
    const key = stringify([id, tool, call.args]);
    return this.#calls.get(key) ?? (this.#calls.set(key, call), call);
  }

  #answered({ modelId, content, usage, responseId }: Event<"onLanguageModelCallEnd">): void {
    const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
    this.desk.modelAnswered(modelId, text, {
      callId: this.#modelCall,
      responseId,
      inputTokens: usage.inputTokens,
      outputTokens: usage.outputTokens,
      cacheReadTokens: usage.inputTokenDetails.cacheReadTokens,
      cacheWriteTokens: usage.inputTokenDetails.cacheWriteTokens,
      reasoningTokens: usage.outputTokenDetails.reasoningTokens,
    });
    for (const part of content) {
      if (part.type === "tool-call" && part.providerExecuted) this.desk.begin(this.#callOf(part));
      if (part.type === "tool-result" || part.type === "tool-error") this.#returned(part);
    }
    this.#batch = content.filter((part) => part.type === "tool-call");
  }

  #returned(part: Event<"onToolExecutionEnd">["toolOutput"]): void {
    if (part.type === "tool-result") this.desk.succeeded(part.toolCallId, part.output);
    else this.desk.failed(part.toolCallId, part.error);
  }

  /** The saved messages approve each waiting call, which only makes the SDK ask `toolApproval` again. */
  async #stepEnded({ content, response }: Event<"onStepEnd">): Promise<void> {
    this.#responses.push(...response.messages);
    if (!this.stop) return;
    const answers = content
      .filter((part) => part.type === "tool-approval-request")
      .filter(({ isAutomatic, toolCall }) => !isAutomatic && !toolCall.providerExecuted)
      .filter(({ toolCall }) => this.given.tools?.[toolCall.toolName]?.execute)
      .map(({ approvalId }) => ({ type: "tool-approval-response" as const, approvalId, approved: true }));
    try {
      await this.settings.save?.([...this.#input, ...this.#responses, { role: "tool", content: answers }]);
    } catch (error) {
      this.stop = this.desk.endRun(error);
    }
  }
}

function partsOf(messages: ModelMessage[]) {
  return messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
}

/** The calls that the last message approves, and which the SDK runs before it calls the model. */
function approvedIn(messages: ModelMessage[]): ToolCall[] {
  const parts = partsOf(messages);
  return partsOf(messages.slice(-1)).flatMap((answer) => {
    if (answer.type !== "tool-approval-response" || !answer.approved) return [];
    const asked = parts.findLast(
      (part) => part.type === "tool-approval-request" && part.approvalId === answer.approvalId,
    );
    const id = asked?.type === "tool-approval-request" && asked.toolCallId;
    const call = parts.findLast((part) => "toolName" in part && part.toolCallId === id);
    return call?.type === "tool-call" ? [call] : [];
  });
}
