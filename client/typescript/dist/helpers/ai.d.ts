/** The Vercel AI SDK: gates `generateText` and `streamText` in `toolApproval`. Read against ai 7.1.5. */
import type { generateText, ModelMessage, streamText } from "ai";
import { type AnyRun } from "./desk.js";
export interface GatedOptions {
    /** The tools to ask about, besides those with `needsApproval`. By default all, so that the policy decides. */
    tools?: readonly string[];
    /** Store these messages when the run suspends. To resume, pass them as `messages`. */
    save?: (messages: ModelMessage[]) => unknown;
}
/** The same function, recorded in `run`. Its tools run only once approved. */
export declare function gated<Generate extends typeof generateText | typeof streamText>(run: AnyRun, generate: Generate, options?: GatedOptions): Generate;
