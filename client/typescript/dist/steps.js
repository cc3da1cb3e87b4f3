/** Gates and questions. Each is a step: its outcome is recorded, and a run that starts again reads it back. */
import { copy, digest, withBytes } from "./arguments.js";
import { restore } from "./edits.js";
import { ConfigurationError, describe, NotApproved, Rejected, ServerError, StepDrift } from "./errors.js";
import { randomHex, sha256 } from "./hashes.js";
import { BRIEFLY } from "./journal.js";
import { isObject, matches, same, toJson } from "./json.js";
import { failure, recordedError, recordedResult, success } from "./outcomes.js";
import { Patience } from "./patience.js";
import { outageAsNo, Request } from "./request.js";
export class Steps {
    journal;
    /** Those that have not ended yet. */
    open = new Set();
    /** How many gated functions are running. */
    running = 0;
    #count = 0;
    #series;
    constructor(journal) {
        this.journal = journal;
        this.#series = journal.settings.resume === false ? `${randomHex(4)}-` : "";
    }
    async gate(name, fn, given, options) {
        const bytes = [];
        const original = copy(given, bytes); // Before any await, after which the caller could change them.
        let args = toJson(original);
        if (!isObject(args))
            throw new ConfigurationError(`${name} takes one object, so that its arguments have names.`);
        const computed = (option) => typeof option === "function" ? option(given) : option;
        const record = (type, { position, attempt }, data) => {
            const fields = { correlation_id: `call-${position}-${attempt}`, step: name, parent_id: `step-${position}` };
            this.journal.record(type, { ...data, position }, fields);
        };
        const fit = (approved) => {
            if (same(approved, args))
                return [original, copy(original, [])];
            const fitted = options.parse ? parsed(options.parse, approved, bytes) : restore(original, approved);
            return [fitted, copy(fitted, [])];
        };
        const fields = toJson({
            tool: name,
            summary: computed(options.summary),
            preview: computed(options.preview),
            change: computed(options.change),
            depends_on: options.dependsOn,
            decimal_args: options.decimalArgs,
            ...requestFields(options),
        });
        const hashed = async () => {
            await digest(bytes);
            return bytes.length ? (args = toJson(original)) : args;
        };
        return this.#track(name, computed(options.key), async () => ({
            name,
            args: await hashed(),
            decode: options.decode,
            request: { ...fields, args },
            act: async (request, place) => {
                const [approved, [fitted, values]] = await request.approved(fit);
                await request.claim(approved);
                const { attempt, idempotencyKey } = place;
                const called = { tool: name, args: approved, approval: request.id, idempotency_key: idempotencyKey, attempt };
                record("tool.called", place, called);
                await this.#lookBriefly();
                // An instance of the caller's own class cannot be copied, so it is looked at once more.
                if (!same(toJson(fitted), approved)) {
                    const error = new NotApproved(`${name} was not run: an argument changed while it waited.`, "mismatch");
                    record("tool.result", place, { ok: false, rejected: true, error: error.message });
                    throw new Thrown(error);
                }
                this.running++;
                try {
                    const result = await fn(values, { idempotencyKey });
                    record("tool.result", place, success(result));
                    return result;
                }
                catch (error) {
                    record("tool.result", place, { ok: false, error: describe(error) });
                    throw new Thrown(error);
                }
                finally {
                    this.running--;
                }
            },
            onRefused: (request, place, error) => {
                record("tool.called", place, { tool: name, args, approval: request.id, rejected: true });
                record("tool.result", place, { ok: false, rejected: true, error: error.message });
            },
        }));
    }
    question(question, options) {
        const args = toJson({ question, schema: options.schema });
        const request = { ...args, ...requestFields(options) };
        const step = { name: "question", args, request, act: (asked) => asked.answer() };
        return this.#track(step.name, options.key, async () => step);
    }
    #track(name, key, prepare) {
        const performed = this.#position(name, key)
            .then(async (position) => this.#perform(await prepare(), position))
            .finally(() => this.open.delete(performed));
        this.open.add(performed);
        return performed;
    }
    async #perform(step, position) {
        const { journal } = this;
        const asNo = (error) => Promise.reject(outageAsNo(error, step.name));
        await journal.flush(journal.patience()).catch(asNo);
        const recorded = this.#recorded(step, position);
        if (recorded?.finished && (!recorded.mayRetry || this.#stands(recordedError(recorded.finished)))) {
            const { finished } = recorded;
            await journal.state.pass(position, finished.seq, (seq) => journal.connection.stateAt(seq, journal.patience()));
            if (!finished.data?.ok)
                throw recordedError(finished);
            return recordedResult(finished, step.decode);
        }
        journal.state.catchUp();
        // A run that will not wait asks even in a pause, since only a request can bring a callback.
        await (journal.settings.wait === false ? journal.look(journal.patience()) : journal.obey()).catch(asNo);
        const isWaiting = recorded !== undefined && !recorded.finished;
        const attempt = (recorded?.attempt ?? 0) + (isWaiting ? 0 : 1);
        const ownKey = (await sha256(`${journal.connection.run}\n${position}`)).slice(0, 32);
        const place = { position, attempt, idempotencyKey: String(recorded?.started.idempotency_key ?? ownKey) };
        if (!isWaiting) {
            const index = /^\d+$/.test(position) ? Number(position) : position;
            this.#record("step.started", step, place, { idempotency_key: place.idempotencyKey, index, args: step.args });
        }
        return this.#attempt(step, place);
    }
    async #attempt(step, place) {
        const id = `step-${place.position.replace("#", "")}-${place.attempt}`;
        const where = { step: step.name, parent_id: `step-${place.position}` };
        const request = new Request(this.journal, id, { ...step.request, ...where });
        try {
            await request.ask();
            await request.wait();
            const result = await step.act(request, place);
            this.#record("step.finished", step, place, success(result));
            await this.#lookBriefly();
            return result;
        }
        catch (error) {
            if (error instanceof Thrown) {
                this.#record("step.finished", step, place, failure(error.cause));
                throw error.cause;
            }
            if (error instanceof ServerError && error.code === "conflict") {
                throw this.#drift(`The request for ${step.name} is not the one made before: ${error.message}`);
            }
            // Unless the server said that it is unclaimed, an earlier start may have run it. The next one finds out.
            if (!(error instanceof NotApproved) || error.status === "unavailable")
                throw error;
            // A halt leaves an approval unclaimed, for a start after the run is resumed.
            if (error.status === "halted")
                await this.journal.look(this.journal.patience());
            step.onRefused?.(request, place, error);
            this.#record("step.finished", step, place, failure(error));
            if (error.status === "cancelled")
                await this.journal.look(this.journal.patience());
            else
                await this.#lookBriefly();
            throw error;
        }
    }
    /** Counted before any await, so that it follows the order of the program's calls. */
    async #position(name, key) {
        if (key !== undefined)
            return `#${(await sha256(JSON.stringify(String(key)))).slice(0, 16)}`;
        if (!this.running)
            return `${this.#series}${++this.#count}`;
        throw new ConfigurationError(`${name} was called while a gated function was running, so it needs a \`key\`.`);
    }
    /** Two requests that expire bring two callbacks. If the second start asked anew, that would go on for ever. */
    #stands(error) {
        const isExpiry = error instanceof NotApproved && error.status === "expired";
        return error instanceof Rejected || (isExpiry && this.journal.settings.callbackUrl !== undefined);
    }
    #recorded({ name, args }, position) {
        const recorded = this.journal.history.steps.get(position);
        if (recorded && recorded.started.name !== name) {
            throw this.#drift(`Step ${position} was recorded as ${recorded.started.name}, but the program now calls ${name}.`);
        }
        if (recorded && !matches(recorded.started.args, args)) {
            throw this.#drift(`Step ${position}, ${name}, was recorded with other arguments than it has now.`);
        }
        return recorded;
    }
    #drift(cause) {
        const message = `${cause} Make the same calls in every start, or use a new run id.`;
        this.journal.record("error", { code: "step_drift", message });
        return new StepDrift(message);
    }
    #record(type, { name }, { position, attempt }, data) {
        const fields = { step: name, correlation_id: `step-${position}` };
        this.journal.record(type, { name, position, attempt, ...data }, fields);
    }
    /** Send what was recorded and pick up changes of the state, if the server is there. */
    async #lookBriefly() {
        await this.journal.look(new Patience(BRIEFLY)).catch(() => undefined);
    }
}
/** Wraps what a gated function threw, which may itself be the refusal of a gate inside it. */
class Thrown {
    cause;
    constructor(cause) {
        this.cause = cause;
    }
}
function requestFields({ expiresIn, onBehalfOf }) {
    return { expires_in: expiresIn, on_behalf_of: onBehalfOf };
}
/** A parser's own message may quote a secret, and a parser that changes a value would run what nobody approved. */
function parsed(parse, approved, bytes) {
    let values;
    try {
        values = parse(withBytes(approved, bytes));
    }
    catch {
        throw new TypeError("the gate's `parse` refused it");
    }
    if (!same(toJson(values), approved))
        throw new TypeError("the gate's `parse` would change it");
    return values;
}
