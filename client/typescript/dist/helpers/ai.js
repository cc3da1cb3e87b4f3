/** The Vercel AI SDK: gates `generateText` and `streamText` in `toolApproval`. Read against ai 7.1.5. */
import { copy } from "../arguments.js";
import { ConfigurationError, FoldlineError, Suspended } from "../errors.js";
import { randomHex } from "../hashes.js";
import { BRIEFLY } from "../journal.js";
import { stringify } from "../json.js";
import { atMost } from "../patience.js";
import { argsOf, Desk, isNamed, NOT_RUN, UNKNOWN } from "./desk.js";
const ENDING_SECONDS = 30;
/** The same function, recorded in `run`. Its tools run only once approved. */
export function gated(run, generate, options = {}) {
    const desk = new Desk(run, options.save, NOT_RUN);
    return ((given) => {
        const generation = new Generation(run.journal, desk, given, options);
        const result = generate(generation.options());
        if (!(result instanceof Promise))
            return (run.journal.streams.push(() => generation.end(result)), result);
        return result.then((value) => (generation.stop ? Promise.reject(generation.stop) : value));
    });
}
/** One call of `generateText` or `streamText`. */
class Generation {
    journal;
    desk;
    given;
    settings;
    /** What to throw when the SDK returns, as it swallows the errors of its callbacks. */
    stop;
    #input;
    #responses = [];
    /** The calls that the SDK is about to decide on, where it has told of them beforehand. */
    #batch;
    #calls = new Map();
    #isResuming = true;
    #modelCall = "";
    /** Set when the program has ended. From then on no model is called, and no call is let through. */
    #over;
    #running = new Map();
    constructor(journal, desk, given, settings) {
        this.journal = journal;
        this.desk = desk;
        this.given = given;
        this.settings = settings;
        if (given.toolApproval)
            throw new ConfigurationError("Foldline sets `toolApproval`. Name the `tools` to ask about.");
        const unknown = settings.tools?.find((name) => !given.tools?.[name]?.execute);
        if (unknown)
            throw new ConfigurationError(`There is no tool "${unknown}" with an \`execute\` to gate.`);
        const input = given.messages ?? given.prompt ?? [];
        this.#input = typeof input === "string" ? [{ role: "user", content: input }] : input;
        this.#batch = approvedIn(this.#input);
        const turn = this.#input.slice(this.#input.findLastIndex(({ role }) => role !== "user") + 1);
        for (const { content } of turn)
            desk.userSaid(content);
    }
    /** The SDK works on when its reader leaves, so let the step in hand finish while it can be recorded and saved. */
    async end(stream) {
        this.#over = new FoldlineError("The program ended before this stream did. Read it inside `run.execute`.");
        const ended = (async () => {
            await Promise.allSettled([(async () => stream.consumeStream({ onError() { } }))()]);
            await Promise.all([...this.#running.values()].map(({ done }) => done));
        })();
        await atMost(BRIEFLY, ended);
        this.journal.ending.abort(); // It may be waiting for a person.
        await atMost(ENDING_SECONDS, ended);
        for (const id of this.#running.keys())
            this.desk.end(id, UNKNOWN);
    }
    options() {
        const { desk, given } = this;
        // The SDK also takes each callback under an older name, which ours would hide.
        const also = (ours, ...theirs) => {
            return async (event) => void (await Promise.all([ours(event), theirs.find(Boolean)?.(event)]));
        };
        return {
            ...given,
            toolApproval: ({ toolCall, messages }) => this.#decide(toolCall, messages),
            onError: (event) => {
                if (event.error instanceof Suspended || event.error === this.#over)
                    return undefined;
                if (given.onError)
                    return given.onError(event);
                // The SDK's default, but for what `execute` is about to throw.
                return event.error === this.journal.failure ? undefined : console.error(event.error);
            },
            prepareStep: async (step) => {
                if (this.#isResuming)
                    this.#responses.push(...step.responseMessages);
                [this.#isResuming, this.#batch] = [false, []];
                this.#calls.clear();
                await desk.obey().catch((error) => this.#over ?? Promise.reject(desk.endRun(error)));
                this.#stopIfOver();
                return given.prepareStep?.(step);
            },
            onLanguageModelCallStart: also(({ modelId }) => desk.modelAsked(modelId, (this.#modelCall = randomHex(8))), given.onLanguageModelCallStart, given.experimental_onLanguageModelCallStart),
            onLanguageModelCallEnd: also((event) => this.#answered(event), given.onLanguageModelCallEnd, given.experimental_onLanguageModelCallEnd),
            onToolExecutionStart: also(({ toolCall }) => this.#began(toolCall), given.onToolExecutionStart, given.experimental_onToolCallStart),
            onToolExecutionEnd: also(({ toolOutput }) => this.#returned(toolOutput), given.onToolExecutionEnd, given.experimental_onToolCallFinish),
            onStepEnd: also((step) => this.#stepEnded(step), given.onStepEnd, given.onStepFinish),
        };
    }
    /** `undefined` runs the tool. So does anything but "denied" when the SDK asks again about an approved call. */
    async #decide(toolCall, messages) {
        const tool = this.given.tools?.[toolCall.toolName];
        if (!tool?.execute || toolCall.providerExecuted)
            return tool?.needsApproval ? "user-approval" : undefined;
        const batch = [...this.#batch.splice(0), toolCall].filter((each) => this.#isGated(each));
        if (this.stop instanceof Suspended) {
            // A stream tells of its calls one by one, and each gets its card now. If that fails, the next start asks.
            await this.desk.ask(batch.map((each) => this.#callOf(each, messages))).catch(() => undefined);
        }
        if (this.stop)
            return "user-approval";
        try {
            this.#stopIfOver();
            if (this.desk.waits || !(batch.length || this.#isResuming))
                await this.desk.obey();
            await this.desk.ask([...new Set(batch.map((each) => this.#callOf(each, messages)))]);
            this.#stopIfOver();
            if (!this.#isGated(toolCall))
                return undefined;
            const verdict = await this.desk.settle(this.#callOf(toolCall));
            return verdict.runs ? "approved" : { type: "denied", reason: verdict.reason };
        }
        catch (error) {
            if (this.#over && !(error instanceof Suspended)) {
                this.journal.stoppedEarly = true;
                return { type: "denied", reason: this.#over.message };
            }
            if (!(error instanceof Suspended))
                throw this.desk.endRun(error);
            if (this.#isResuming)
                throw error;
            this.stop = error;
            return "user-approval";
        }
    }
    #stopIfOver() {
        if (!this.#over)
            return;
        this.journal.stoppedEarly = true;
        throw this.#over;
    }
    #isGated({ toolName, providerExecuted, invalid }) {
        const tool = this.given.tools?.[toolName];
        if (!tool?.execute || providerExecuted || invalid)
            return false;
        return Boolean(tool.needsApproval) || isNamed(toolName, this.settings.tools);
    }
    #callOf({ toolCallId: id, toolName: tool, input }, messages = []) {
        const nth = partsOf(messages).filter((part) => part.type === "tool-result" && part.toolCallId === id).length;
        const call = { id, tool, args: argsOf(input), nth, flaw: flawIn(input) };
        const key = stringify([id, tool, call.args]);
        return this.#calls.get(key) ?? (this.#calls.set(key, call), call);
    }
    #answered({ modelId, content, usage, responseId }) {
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
            if (part.type === "tool-call" && part.providerExecuted)
                this.desk.begin(this.#callOf(part));
            if (part.type === "tool-result" || part.type === "tool-error")
                this.#returned(part);
        }
        this.#batch = content.filter((part) => part.type === "tool-call");
    }
    #began(toolCall) {
        this.desk.begin(this.#callOf(toolCall));
        let resolve = () => { };
        const done = new Promise((given) => (resolve = given));
        this.#running.set(toolCall.toolCallId, { done, resolve });
    }
    #returned(part) {
        this.#running.get(part.toolCallId)?.resolve();
        this.#running.delete(part.toolCallId);
        if (part.type === "tool-result")
            this.desk.succeeded(part.toolCallId, part.output);
        else
            this.desk.failed(part.toolCallId, part.error);
    }
    /** The saved messages approve each waiting call, which only makes the SDK ask `toolApproval` again. */
    async #stepEnded({ content, response }) {
        this.#responses.push(...response.messages);
        if (!this.stop)
            return;
        const answers = content
            .filter((part) => part.type === "tool-approval-request")
            .filter(({ isAutomatic, toolCall }) => !isAutomatic && !toolCall.providerExecuted)
            .filter(({ toolCall }) => this.given.tools?.[toolCall.toolName]?.execute)
            .map(({ approvalId }) => ({ type: "tool-approval-response", approvalId, approved: true }));
        try {
            await this.settings.save?.([...this.#input, ...this.#responses, { role: "tool", content: answers }]);
        }
        catch (error) {
            this.stop = this.desk.endRun(error);
        }
    }
}
/** A schema's `transform` may have made anything of the model's JSON. */
function flawIn(input) {
    try {
        return void copy(input ?? null);
    }
    catch (error) {
        return error.message;
    }
}
function partsOf(messages) {
    return messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
}
/** The calls that the last message approves, and which the SDK runs before it calls the model. */
function approvedIn(messages) {
    const parts = partsOf(messages);
    return partsOf(messages.slice(-1)).flatMap((answer) => {
        if (answer.type !== "tool-approval-response" || !answer.approved)
            return [];
        const asked = parts.findLast((part) => part.type === "tool-approval-request" && part.approvalId === answer.approvalId);
        const id = asked?.type === "tool-approval-request" && asked.toolCallId;
        const call = parts.findLast((part) => "toolName" in part && part.toolCallId === id);
        return call?.type === "tool-call" ? [call] : [];
    });
}
