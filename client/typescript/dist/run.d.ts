/** `Run`, the client's public API: recording, gates and questions. */
import { Journal, type Settings } from "./journal.js";
import { type GateContext, type GateOptions, type QuestionOptions } from "./steps.js";
export interface RunOptions extends Settings {
    name?: string;
    tags?: string[];
    metadata?: object;
    parentRun?: string;
    budget?: {
        steps?: number;
        tokens?: number;
        seconds?: number;
        repeats?: number;
        cost?: number;
    };
    /** In place of `FOLDLINE_URL`. */
    url?: string;
    /** In place of `FOLDLINE_KEY`. */
    key?: string;
}
export interface EventFields {
    actor?: string;
    step?: string;
    correlation_id?: string;
    parent_id?: string;
    change?: object;
}
export interface ModelCall {
    /** Where calls overlap, give a request and its response the same one. */
    callId?: string;
    actor?: string;
}
export interface ModelReply extends ModelCall {
    /** It includes the cache's reads and writes. */
    inputTokens?: number;
    /** It includes reasoning. */
    outputTokens?: number;
    cacheReadTokens?: number;
    cacheWriteTokens?: number;
    reasoningTokens?: number;
    cost?: number;
    /** The provider's id, by which a span of the same reply counts once. */
    responseId?: string;
}
/** One start of an agent's run. Under the same id, it resumes. */
export declare class Run<State = Record<string, unknown>> {
    #private;
    readonly id: string;
    /** For the helpers, and no part of the public API. */
    readonly journal: Journal;
    constructor(id?: string, options?: RunOptions);
    /** Run the program, and record how it ended. If anything in it was suspended, this throws `Suspended`. */
    execute<T>(program: (run: this) => T | Promise<T>): Promise<T>;
    /** Make each call of `fn` wait for approval, and run at most once, with the approved arguments. */
    gate<Args extends object, Result>(name: string, fn: (args: Args, context: GateContext) => Result | Promise<Result>, options?: GateOptions<Args, Result>): (args: Args) => Promise<Result>;
    /** Ask a person. An integer beyond 2^53 in the answer is a `bigint`. */
    question<Answer = string>(question: string, options?: QuestionOptions): Promise<Answer>;
    /** Wait out a pause, pick up a revert, and throw on a halt. Each gate does this itself. */
    obey(): Promise<void>;
    /** Wait until the server has everything recorded so far. */
    flush(): Promise<void>;
    event(type: string, data?: object, fields?: EventFields): void;
    message(role: string, content: unknown): void;
    /** Record what a model is about to be sent, in OpenAI's, Anthropic's or Gemini's shape. */
    modelRequest(model: string, messages: unknown[], { tools, ...call }?: ModelCall & {
        tools?: unknown[];
    }): void;
    modelResponse(model: string, content: unknown, reply?: ModelReply): void;
    /** Record the whole state. Only what changed is sent. */
    setState(state: State): void;
    /** A copy of the state, with any revert or approved change that the client has seen. */
    get state(): State;
    checkpoint(label?: string): void;
    /** The attributes that send an OpenTelemetry span to this run. */
    get spanAttributes(): Record<string, string>;
}
export declare function replyData(model: string, content: unknown, reply: ModelReply): object;
