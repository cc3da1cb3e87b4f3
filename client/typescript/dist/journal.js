/** One start of a run: reads its past, records its events, and notices pauses, halts and others' changes. */
import { FoldlineError, Halted, Suspended, warn } from "./errors.js";
import { History } from "./history.js";
import { toJson } from "./json.js";
import { Outbox } from "./outbox.js";
import { atMost, Patience } from "./patience.js";
import { State } from "./state.js";
export const BRIEFLY = 2;
export const PAUSE_POLL = 0.5;
export class Journal {
    connection;
    settings;
    state = new State((data, change) => this.#put(this.#event("state.changed", data, { change })));
    outbox;
    /** Ends the waits that are left when the program has ended. */
    ending = new AbortController();
    closed = new AbortController();
    /** Why the run must be started again, if it must. It holds even if the program catches the error. */
    suspended;
    /** The same for an error that ends the run, which a stream would only show as one of its parts. */
    failure;
    /** Each brings a stream to its end, since the program may have stopped reading it. */
    streams = [];
    /** Whether that kept an agent from finishing. */
    stoppedEarly = false;
    /** What has to be done before the run's last event. Each is given the error that ends it, if any. */
    cleanups = [];
    /** The ids of the requests that this start has claimed, and of those that it has suspended on. */
    claimed = new Set();
    awaited = new Set();
    history = new History();
    #loading;
    /** What the program did before its past was read, which tells whether that is new. */
    #held = [];
    /** The last record that `state` accounts for, and the last that an append has shown. */
    #seen = 0;
    #tail = 0;
    constructor(connection, settings) {
        this.connection = connection;
        this.settings = settings;
        this.outbox = new Outbox(connection, this.closed.signal, (reply) => this.#noticeOthers(reply), () => this.state.forgetSent());
    }
    get isLoaded() {
        return !this.#held;
    }
    patience() {
        return new Patience(this.settings.timeout, this.ending.signal);
    }
    /** Begin to read the run's past. The program goes on without it if the server is away. */
    async open(started) {
        if (this.#loading)
            throw new FoldlineError("This Run has been used. To start it again, make a new Run with its id.");
        const event = this.#event("run.started", started);
        this.#held?.unshift(() => this.#put(event));
        await atMost(BRIEFLY, (this.#loading = this.#load()));
    }
    /** Wait until the past has been read and the server has every event so far. */
    async flush(patience) {
        if (!this.#loading || this.closed.signal.aborted)
            throw new FoldlineError("Call this inside `run.execute`.");
        let failure;
        this.#loading.catch((error) => (failure = error));
        while (this.#held) {
            await atMost(Math.min(patience.left, 1), this.#loading);
            if (failure)
                throw failure;
            if (this.#held && !patience.left)
                throw this.connection.silence();
        }
        await this.outbox.flush(patience);
    }
    /** Record an event. With `mayRepeat`, it is dropped if an earlier start recorded the same. */
    record(type, data, fields, mayRepeat = false) {
        const event = this.#event(type, data, fields);
        this.whenLoaded(() => {
            if (mayRepeat && this.history.takeRepeat(event))
                return;
            if (event.change)
                this.state.forgetSent();
            this.#put(event);
        });
    }
    whenLoaded(action) {
        if (this.#held)
            this.#held.push(action);
        else
            action();
    }
    suspend(why) {
        return (this.suspended = new Suspended(`Run ${this.connection.run} is suspended: ${why}`));
    }
    /** Throw on a halt, and pick up others' changes of the state. Return whether the run is paused. */
    async look(patience) {
        const before = this.state.value;
        await this.flush(patience);
        const standing = await this.connection.send("", patience);
        if (standing.control !== "continue" && standing.control !== "pause")
            throw await this.#halt(patience);
        if ((standing.state_seq ?? 0) > this.#seen)
            await this.#readChanges(standing.last_seq, before, patience);
        return standing.control === "pause";
    }
    /** Wait out a pause, and throw on a halt. */
    async obey() {
        for (let isFirst = true; await this.look(this.patience()); isFirst = false) {
            if (isFirst)
                warn(`Run ${this.connection.run} is paused. Resume it at ${this.connection.url}/`);
            await this.patience().sleep(PAUSE_POLL);
        }
    }
    /** The same, but with `wait: false` a pause suspends. */
    async obeyOrSuspend() {
        if (this.settings.wait !== false)
            await this.obey();
        else if (await this.look(this.patience()))
            throw this.suspend("it is paused.");
    }
    isOurs(record) {
        return record.id.startsWith(this.outbox.prefix);
    }
    async #load() {
        const patience = new Patience(Infinity, this.closed.signal);
        const records = await this.connection.records(patience);
        const history = new History(records);
        const latest = history.changes.length ? await this.connection.stateAt(history.lastSeq, patience) : {};
        this.history = this.settings.resume === false ? new History() : history;
        this.#seen = this.#tail = this.history.lastSeq = history.lastSeq;
        this.state.begin(this.history, latest);
        const held = this.#held;
        this.#held = undefined;
        held?.forEach((action) => action());
    }
    /** A patch must not build on a state that someone else has moved since. */
    async #noticeOthers({ last_seq: last, state_seq: changed, appended }) {
        const after = Math.max(this.#tail, this.#seen);
        this.#tail = last;
        if (last - appended <= after || (changed ?? 0) <= after)
            return;
        const records = await this.connection.records(new Patience(Infinity, this.closed.signal), after);
        if (records.some((record) => record.change && !this.isOurs(record)))
            this.state.forgetSent();
    }
    async #readChanges(until, before, patience) {
        const changes = (await this.connection.records(patience, this.#seen)).filter((record) => record.change);
        if (changes.some((record) => !this.isOurs(record) || record.type !== "state.changed")) {
            const theirs = await this.connection.stateAt(until, patience);
            this.state.catchUp();
            if (this.state.value === before)
                this.state.adopt(theirs);
            else
                this.state.forgetSent(); // The program wrote meanwhile, and its write is the later one.
        }
        this.#seen = Math.max(this.#seen, until);
    }
    async #halt(patience) {
        const records = await this.connection.records(patience).catch(() => []);
        const { by = "the console", data } = records.findLast(({ type }) => type === "console.halted") ?? {};
        return new Halted(`Run ${this.connection.run} was halted by ${by}${data?.reason ? `: ${data.reason}` : "."}`);
    }
    #event(type, data, fields) {
        const actor = fields?.actor ?? this.settings.actor;
        return toJson({ time: new Date(), ...fields, type, data, actor });
    }
    #put(event) {
        if (this.closed.signal.aborted)
            warn(`Run ${this.connection.run} has ended, so a ${event.type} was not recorded.`);
        else
            this.outbox.put(event);
    }
}
