/** Sends a run's events in order and in batches, under ids that a retry keeps. They are held only in memory. */
import { ServerError, warn } from "./errors.js";
import { randomHex } from "./hashes.js";
import { stringify } from "./json.js";
import { atMost, Patience } from "./patience.js";
const BATCH_EVENTS = 500;
const BATCH_CHARACTERS = 4 << 20;
const GATHER_MS = 50;
export class Outbox {
    connection;
    closed;
    onSent;
    onRefused;
    /** What the id of each event of this start begins with. */
    prefix = `${randomHex(8)}-`;
    #queue = [];
    #made = 0;
    #sent = 0;
    #sending;
    #timer;
    #trouble;
    constructor(connection, closed, onSent, onRefused) {
        this.connection = connection;
        this.closed = closed;
        this.onSent = onSent;
        this.onRefused = onRefused;
    }
    put(event) {
        this.#queue.push(stringify({ ...event, id: `${this.prefix}${++this.#made}` }));
        this.#timer ??= setTimeout(() => void this.#send(), GATHER_MS);
    }
    /** Return once the server has every event so far, or throw. */
    async flush(patience) {
        const goal = this.#made;
        while (this.#sent < goal) {
            await atMost(Math.min(Math.max(patience.left, 1), 60), this.#send());
            if (this.#sent < goal && (this.#trouble || !patience.left)) {
                throw this.#trouble ?? this.connection.silence();
            }
        }
    }
    /** Send one batch, unless one is on its way. */
    #send() {
        clearTimeout(this.#timer);
        this.#timer = undefined;
        this.#trouble = undefined;
        return (this.#sending ??= this.#deliver(this.#batchSize())
            .catch((error) => void (this.#trouble = error))
            .finally(() => {
            this.#sending = undefined;
            if (this.#queue.length && !this.#trouble && !this.closed.aborted)
                void this.#send();
        }));
    }
    #batchSize() {
        let characters = 0;
        const last = this.#queue.findIndex((event, index) => (characters += event.length) >= BATCH_CHARACTERS || index + 1 === BATCH_EVENTS);
        return last < 0 ? this.#queue.length : last + 1;
    }
    async #deliver(count) {
        if (!count)
            return;
        try {
            await this.#post(this.#queue.slice(0, count));
        }
        catch (error) {
            if (!isAboutAnEvent(error))
                throw error;
            if (count > 1) {
                // A batch is all or nothing, so halve it until the bad event is alone.
                await this.#deliver(count >> 1);
                return this.#deliver(count - (count >> 1));
            }
            this.onRefused();
            warn(`An event of run ${this.connection.run} was refused: ${error.message}`);
            const data = { code: "event_refused", message: `An event could not be recorded: ${error.message}` };
            await this.#post([stringify({ id: `${this.prefix}refused-${this.#sent}`, type: "error", data })]);
        }
        this.#queue.splice(0, count);
        this.#sent += count;
    }
    async #post(events) {
        const patience = new Patience(Infinity, this.closed);
        await this.onSent(await this.connection.send("/events", patience, `[${events.join(",")}]`));
    }
}
function isAboutAnEvent(error) {
    if (!(error instanceof ServerError))
        return false;
    const { status, code } = error;
    return status === 413 || ([400, 409, 422].includes(status) && code !== "") || code.includes("reserved");
}
