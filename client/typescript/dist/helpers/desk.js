/** What the helpers share: gets a framework's tool calls decided, and records its model and tool calls. */
import { Completed, ConfigurationError, describe, Halted, NotApproved } from "../errors.js";
import { BRIEFLY } from "../journal.js";
import { isObject, isRounded, matches, parse, same, some, stringify, toJson } from "../json.js";
import { success } from "../outcomes.js";
import { Patience } from "../patience.js";
import { Request } from "../request.js";
import { replyData } from "../run.js";
export class Desk {
    #journal;
    #requests = new WeakMap();
    /** Approved and unclaimed, for a call that the model has yet to make. */
    #held = [];
    /** Claimed, and not yet begun. */
    #granted = new Map();
    #begun = new Set();
    /** `unseen` is the result to record for a claimed call that the framework never reported. */
    constructor(run, save, unseen) {
        this.#journal = run.journal;
        if (!this.waits && !save) {
            throw new ConfigurationError("With `wait: false`, give the helper `save`, or the agent could not go on later.");
        }
        this.#journal.cleanups.push(async (error) => {
            const unused = error instanceof Halted ? [] : this.#held.splice(0); // A start after the resume takes them up.
            for (const { request } of unused)
                await request.withdraw("The model did not make this call.");
            this.release([...this.#granted.keys()], unseen);
        });
    }
    /** Give this result to those of the calls that were claimed and have not begun. */
    release(ids, result) {
        for (const { call } of ids.flatMap((id) => this.#granted.get(id) ?? [])) {
            this.begin(call, "rejected" in result);
            this.end(call.id, result);
        }
    }
    get waits() {
        return this.#journal.settings.wait !== false;
    }
    /** Wait out a pause, even with `wait: false`, since the framework's state is not saved here. Throw on a halt. */
    obey() {
        return this.#journal.obey();
    }
    /** Submit every call, so that their cards show together, and then wait for each. Nothing is claimed yet. */
    async ask(calls) {
        const requests = [];
        for (const call of calls)
            requests.push(await this.#requestFor(call));
        const { completion } = this.#journal.history;
        // A late callback. To go on would call the model again, and repeat what it did next.
        if (completion && !this.waits && requests.some((request) => request?.wasAskedBefore(completion.seq))) {
            throw this.endRun(new Completed(completion));
        }
        const waits = await Promise.allSettled(requests.map((request) => request?.wait()));
        for (const wait of waits)
            if (wait.status === "rejected")
                throw wait.reason;
    }
    /** Claim a call that `ask` has seen decided, or record that it was refused. */
    async settle(call, takesEdits = false) {
        const verdict = await this.#decided(call, (request, args) => {
            if (takesEdits || same(args, call.args))
                return this.#claim(call, request, args);
            return this.#hold(call, request, args, `${call.tool} did not run. The reviewer wants other arguments`);
        });
        if (verdict.runs)
            await this.#journal.flush(new Patience(BRIEFLY)).catch(() => undefined);
        return verdict;
    }
    /** For a call that the framework has dropped: keep its approval for the next one like it, and say so to the model. */
    async askModelToRepeat(call) {
        const verdict = await this.#decided(call, (request, args) => this.#hold(call, request, args, `${call.tool} has not run yet. It is now approved with these arguments`));
        return verdict.runs ? "" : verdict.reason;
    }
    /** End the run with this error, even if the framework or the program swallows it. */
    endRun(error) {
        this.#journal.suspended = undefined;
        return (this.#journal.failure = error);
    }
    /** Record that a call begins, under the approval that was claimed for it, if any. */
    begin({ id, tool, args, namespace, actor }, rejected = false) {
        if (this.#begun.has(id))
            return;
        const data = { tool, namespace, args, approval: this.#granted.get(id)?.approval, rejected: rejected || undefined };
        this.#journal.record("tool.called", data, { correlation_id: id, actor });
        this.#granted.delete(id);
        this.#begun.add(id);
    }
    /** Take up a call that an earlier start left open, because an agent inside it had to wait. */
    resume(call) {
        if (this.#earlier(call, ({ result }) => !result))
            this.#begun.add(call.id);
    }
    end(id, result) {
        if (this.#begun.delete(id))
            this.#journal.record("tool.result", result, { correlation_id: id });
    }
    /** Record that nothing more will be heard of the calls that have begun. */
    abandon() {
        for (const id of this.#begun)
            this.end(id, UNKNOWN);
    }
    succeeded(id, result, more) {
        this.end(id, { ...success(result), ...more });
    }
    failed(id, error) {
        this.end(id, { ok: false, error: typeof error === "string" ? error : describe(error) });
    }
    userSaid(content) {
        this.#journal.record("message", { role: "user", content });
    }
    modelAsked(model, callId, actor) {
        this.#journal.record("model.requested", { model }, { correlation_id: callId, actor });
    }
    modelAnswered(model, text, reply) {
        const fields = { correlation_id: reply.callId, actor: reply.actor };
        this.#journal.record("model.responded", replyData(model, text, reply), fields);
    }
    /** The call's request, submitted under an id that is the same in every start. None if it cannot be shown truly. */
    async #requestFor(call) {
        const { id, tool, args, namespace, actor, nth = 0 } = call;
        if (call.flaw || holdsLargeInteger(args))
            return undefined;
        const index = this.#held.findIndex((held) => held.tool === tool && same(held.args, args));
        let request = this.#requests.get(call) ?? (index < 0 ? undefined : this.#held.splice(index, 1)[0]?.request);
        if (!request) {
            // A call that repeated an edit ran under the edited call's request, and must not get one of its own now.
            const used = nth ? undefined : this.#earlier(call, ({ called }) => !called.rejected)?.called.approval;
            const name = await this.#journal.connection.fingerprint(stringify([tool, args, id]));
            const fields = { tool, args, namespace, correlation_id: id, ...(actor && { actor }) };
            request = new Request(this.#journal, String(used ?? `call-${name}-${nth + 1}`), fields);
            await (used ? request.read() : request.ask());
        }
        this.#requests.set(call, request);
        return request;
    }
    #earlier({ id, tool, args }, test) {
        return this.#journal.history.calls.findLast((each) => each.id === id && each.called.tool === tool && matches(each.called.args, args) && test(each));
    }
    async #decided(call, use) {
        const request = this.#requests.get(call);
        const flaw = call.flaw ?? `${TOO_LARGE}. Pass it as text.`;
        if (!request)
            return this.#refuse(call, `${call.tool} was not run: ${flaw}`);
        const earlier = this.#journal.history.calls.findLast(({ called }) => called.approval === request.id)?.result;
        if (earlier && request.isClaimed) {
            const how = earlier.rejected ? "was not run" : "was already run, and was not run again";
            return { runs: false, reason: `${call.tool} ${how}. The record says: ${stringify(earlier)}` };
        }
        try {
            const [args] = await request.approved((edited) => {
                if (!isObject(edited))
                    throw new TypeError("the arguments are not an object");
                if (holdsLargeInteger(edited))
                    throw new TypeError(TOO_LARGE);
            });
            return await use(request, args);
        }
        catch (error) {
            if (!(error instanceof NotApproved) || error.status === "unavailable")
                throw error;
            // A halt leaves an approval unclaimed, for a start after the run is resumed.
            if (error.status === "halted")
                await this.#journal.look(this.#journal.patience());
            const verdict = earlier ? undefined : this.#refuse(call, error.message, request.id);
            if (error.status === "cancelled")
                await this.#journal.look(this.#journal.patience());
            return verdict ?? { runs: false, reason: error.message };
        }
    }
    async #claim(call, request, args) {
        await request.claim(args);
        this.#granted.set(call.id, { call: { ...call, args }, approval: request.id });
        return { runs: true, args };
    }
    /** Only the model reads these arguments. In the log, a path's mask would miss them. */
    #hold({ tool }, request, args, why) {
        this.#held.push({ tool, args, request });
        return { runs: false, reason: `${why}: ${stringify(args)}. Call it again with exactly those.` };
    }
    #refuse({ id, tool, args, namespace, actor }, reason, approval) {
        this.#journal.record("tool.called", { tool, namespace, args, approval, rejected: true }, { correlation_id: id, actor });
        this.#journal.record("tool.result", { ok: false, rejected: true, error: reason }, { correlation_id: id });
        return { runs: false, reason };
    }
}
export const NOT_RUN = { ok: false, rejected: true, error: "The agent stopped before it ran." };
export const UNKNOWN = { outcome: "unknown" };
const TOO_LARGE = "an integer is beyond 2^53, and the framework would round it";
function holdsLargeInteger(args) {
    return some(args, (each) => typeof each === "bigint" || isRounded(each));
}
/** A model's arguments as an object. Anything else is still shown, under `input`. */
export function argsOf(given, isText = false) {
    let args = toJson(given);
    try {
        if (isText && typeof args === "string")
            args = parse(args || "{}");
    }
    catch {
        // It is shown as the text that it is.
    }
    return isObject(args) ? args : { input: args };
}
/** Whether a tool is among those to ask about, which are all of them unless some are named. */
export function isNamed(tool, names) {
    return names?.includes(tool) ?? true;
}
