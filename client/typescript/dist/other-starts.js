/** Two starts of one run at once, as when a callback comes twice or two answers come close together. */
import { InDoubt } from "./errors.js";
import { History } from "./history.js";
import { PAUSE_POLL } from "./journal.js";
import { Patience } from "./patience.js";
// For this long after a claim, a call with no result may be that of a living process.
const GRACE_SECONDS = 10;
const CLOSING = /^approval\.(approved|rejected|answered|expired|cancelled|stale)$/;
/** If another start completed the run meanwhile, this one's last event must not leave it waiting for nothing. */
export async function keepCompletion(journal, patience) {
    const records = await journal.connection.records(patience, journal.history.lastSeq).catch(() => []);
    const { completion } = new History(records);
    const last = records.findLast(({ type, data }) => type.startsWith("run.") && !data?.span);
    if (!completion || !last || last === completion || !journal.isOurs(last))
        return;
    journal.record("run.completed", completion.data);
    await journal.flush(patience);
}
/** If another start is at work or has ended the run, this one must not fail it. */
export async function leaveToRival(journal, patience) {
    const age = (Date.now() - journal.history.lastClaimAt) / 1000;
    const seconds = journal.settings.wait === false ? Math.min(GRACE_SECONDS - age, GRACE_SECONDS, patience.left / 2) : 0;
    for (const grace = new Patience(Math.max(seconds, 0));; await grace.sleep(PAUSE_POLL)) {
        if (await hasRival(journal, patience))
            return true;
        if (!grace.left)
            return false;
    }
}
async function hasRival(journal, patience) {
    const records = await journal.connection.records(patience, journal.history.lastSeq);
    const theirs = records.filter((record) => !journal.isOurs(record) && !record.data?.span);
    const ending = theirs.findLast(({ type }) => /^run\.(completed|failed|interrupted)$/.test(type));
    const started = records.find((record) => journal.isOurs(record));
    if (ending && started && ending.seq < started.seq)
        journal.record(ending.type, ending.data);
    const claims = theirs.filter(({ type }) => type === "approval.claimed");
    if (ending || claims.some(({ data }) => !journal.claimed.has(String(data?.approval))))
        return true;
    if (theirs.some(({ type }) => type === "tool.result"))
        return true;
    const { completion } = journal.history;
    if (!completion || records.some(({ type }) => type.startsWith("approval.")))
        return false;
    journal.record("run.completed", completion.data);
    return true;
}
/**
 * Two starts may each run one of two parallel gates and leave over the other. Then a third must go on.
 * Only a start that has claimed something asks for one, so this comes to an end.
 */
export async function wakeIfMoreToDo(journal, why, patience) {
    if (journal.settings.callbackUrl === undefined || !journal.claimed.size)
        return;
    const records = await journal.connection.records(patience, journal.history.lastSeq);
    const closed = records.filter(({ type }) => CLOSING.test(type));
    const isAnswered = closed.some(({ data }) => journal.awaited.has(String(data?.approval)));
    if (isAnswered || why instanceof InDoubt)
        await journal.connection.send("/wake", patience, "{}");
}
