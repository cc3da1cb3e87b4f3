/**
 * The Claude Agent SDK: gates in `PreToolUse`, since `allowedTools` and `bypassPermissions` skip `canUseTool`.
 * Read against @anthropic-ai/claude-agent-sdk 0.3.358.
 */
import type { Options, SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import { type AnyRun } from "./desk.js";
export interface QueryInput {
    prompt: string;
    options?: Options;
}
export interface GatedOptions {
    /** The tools to ask about. By default all, so that the policy decides. */
    tools?: readonly string[];
    /** Store this when the run suspends. */
    save?: (saved: string) => unknown;
    /** What `save` was given. The session is resumed, and the prompt is not sent again. */
    saved?: string;
}
/** The messages of `query(input)`, recorded in `run`. Its tools run only once approved. */
export declare function gatedQuery(run: AnyRun, query: (input: QueryInput) => AsyncIterable<SDKMessage>, input: QueryInput, settings?: GatedOptions): AsyncGenerator<SDKMessage, void>;
