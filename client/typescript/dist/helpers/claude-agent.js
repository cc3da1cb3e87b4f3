/**
 * The Claude Agent SDK: gates in `PreToolUse`, since `allowedTools` and `bypassPermissions` skip `canUseTool`.
 * Read against @anthropic-ai/claude-agent-sdk 0.3.358.
 */
import { describe, FoldlineError, Suspended } from "../errors.js";
import { parse, stringify, toJson } from "../json.js";
import { argsOf, Desk, isNamed, NOT_RUN, UNKNOWN } from "./desk.js";
// The SDK gives up on a hook after a minute or so. This is about the longest that a timer can hold.
const HOOK_SECONDS = 2_000_000;
/** The messages of `query(input)`, recorded in `run`. Its tools run only once approved. */
export async function* gatedQuery(run, query, input, settings = {}) {
    const desk = new Desk(run, settings.save, UNKNOWN);
    const session = new Session(desk, settings);
    let { prompt, options = {} } = input;
    if (settings.saved) {
        const { id, calls } = parse(settings.saved);
        await desk.ask(calls);
        await run.journal.obeyOrSuspend();
        const notices = [];
        for (const call of calls)
            notices.push(await desk.askModelToRepeat(call));
        [prompt, options] = [notices.join("\n"), { ...options, sessionId: undefined, resume: id }];
    }
    else {
        desk.userSaid(prompt);
        await desk.obey();
    }
    let isUnfinished = true;
    const end = async () => {
        run.journal.stoppedEarly ||= isUnfinished;
        await session.end();
    };
    run.journal.streams.push(end); // For a reader that drops the stream without closing it.
    try {
        // Only a reply's stream says how many tokens it took in the end.
        const ours = { ...options, hooks: session.hooks(options.hooks), includePartialMessages: true };
        for await (const message of query({ prompt, options: ours })) {
            session.read(message);
            if (message.type === "result")
                isUnfinished = false;
            if (message.type !== "stream_event" || options.includePartialMessages)
                yield message;
        }
        isUnfinished = false;
    }
    catch (error) {
        isUnfinished = false;
        if (!session.stop)
            throw error;
    }
    finally {
        await end();
    }
    if (session.stop)
        throw session.stop;
}
class Session {
    desk;
    settings;
    /** Why the query was stopped, to be thrown once it has ended. */
    stop;
    #waiting = [];
    #id = "";
    #isOver = false;
    /** Each block of a reply comes as a message of its own, so a reply is recorded at its end. */
    #reply;
    #recorded = new Set();
    constructor(desk, settings) {
        this.desk = desk;
        this.settings = settings;
    }
    hooks(theirs = {}) {
        const hooks = [(input) => this.#hook(input)];
        return {
            ...theirs,
            PreToolUse: [...(theirs.PreToolUse ?? []), { hooks, timeout: HOOK_SECONDS, onFailure: "block" }],
            PostToolUse: [...(theirs.PostToolUse ?? []), { hooks }],
            PostToolUseFailure: [...(theirs.PostToolUseFailure ?? []), { hooks }],
        };
    }
    read(message) {
        if (message.type === "assistant") {
            const { id, model, content, usage } = message.message;
            if (this.#reply?.usage.responseId !== id)
                this.#recordReply();
            const said = content.map((block) => (block.type === "text" ? block.text : "")).join("");
            const [cacheReadTokens, cacheWriteTokens] = [
                usage.cache_read_input_tokens ?? 0,
                usage.cache_creation_input_tokens ?? 0,
            ];
            const inputTokens = usage.input_tokens + cacheReadTokens + cacheWriteTokens;
            const counts = { inputTokens, outputTokens: usage.output_tokens, cacheReadTokens, cacheWriteTokens };
            this.#reply = { model, text: (this.#reply?.text ?? "") + said, usage: { ...counts, responseId: id } };
        }
        else if (message.type === "stream_event" && message.event.type === "message_delta" && this.#reply) {
            this.#reply.usage.outputTokens = message.event.usage.output_tokens;
            this.#recordReply();
        }
        else if (message.type === "user" && Array.isArray(message.message.content)) {
            // No hook follows a call that the SDK's own rules turned away after ours had passed it.
            for (const block of message.message.content) {
                if (block.type === "tool_result" && block.is_error)
                    this.desk.failed(block.tool_use_id, stringify(toJson(block.content)));
            }
        }
    }
    async end() {
        if (this.#isOver)
            return;
        this.#isOver = true;
        this.#recordReply();
        this.desk.abandon();
        if (!this.#waiting.length)
            return;
        try {
            await this.settings.save?.(stringify(toJson({ id: this.#id, calls: this.#waiting })));
        }
        catch (error) {
            this.stop = this.desk.endRun(error);
        }
    }
    async #hook(input) {
        if (input.hook_event_name === "PostToolUse") {
            this.desk.succeeded(input.tool_use_id, input.tool_response, { executed_args: input.tool_input });
        }
        else if (input.hook_event_name === "PostToolUseFailure") {
            this.desk.failed(input.tool_use_id, input.error);
        }
        else if (input.hook_event_name === "PreToolUse") {
            this.#id = input.session_id;
            const call = {
                id: input.tool_use_id,
                tool: input.tool_name,
                args: argsOf(input.tool_input),
                actor: input.agent_type,
            };
            try {
                return await this.#decide(call);
            }
            catch (error) {
                // Not "defer", which the SDK ignores in a turn with several calls.
                if (error instanceof Suspended && isNamed(call.tool, this.settings.tools))
                    this.#waiting.push(call);
                this.stop ??= error;
                return { ...deny(describe(error)), continue: false, stopReason: describe(error) };
            }
        }
        return {};
    }
    async #decide(call) {
        const isGated = isNamed(call.tool, this.settings.tools);
        if (this.stop) {
            // A later call of the same turn gets its card, but must not overtake the one that waits.
            if (isGated && this.stop instanceof Suspended)
                await this.desk.ask([call]);
            throw this.stop;
        }
        if (this.desk.waits || !isGated)
            await this.desk.obey();
        this.#stopIfOver(call);
        if (!isGated)
            return (this.desk.begin(call), {});
        await this.desk.ask([call]);
        this.#stopIfOver(call);
        const verdict = await this.desk.settle(call, true);
        this.#stopIfOver(call);
        if (!verdict.runs)
            return deny(verdict.reason);
        this.desk.begin({ ...call, args: verdict.args });
        const updatedInput = verdict.args;
        return { hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow", updatedInput } };
    }
    /** A hook may still be at work when the reader leaves, and nothing will then run its call. */
    #stopIfOver({ id }) {
        if (!this.#isOver)
            return;
        this.desk.release([id], NOT_RUN);
        throw new FoldlineError("The query has ended.");
    }
    #recordReply() {
        if (this.#reply && !this.#recorded.has(this.#reply.usage.responseId)) {
            this.#recorded.add(this.#reply.usage.responseId);
            this.desk.modelAnswered(this.#reply.model, this.#reply.text, this.#reply.usage);
        }
        this.#reply = undefined;
    }
}
function deny(reason) {
    return {
        hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: reason },
    };
}
