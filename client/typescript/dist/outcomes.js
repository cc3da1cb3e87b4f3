/** How a step's result or error is recorded, and read back on a resume. No I/O. */
import { typeName } from "./edits.js";
import { describe, MaskedAnswer, NoAnswer, NotApproved, Rejected, StepFailed, Unrestorable } from "./errors.js";
import { isObject, isPlain, stringify, toJson } from "./json.js";
// Below the server's 16 MiB for an event, since a refused event would leave its step in doubt.
const LARGEST_RESULT = 15 << 20;
const REFUSALS = new Map(Object.entries({ Rejected, NoAnswer, MaskedAnswer }));
export function success(value) {
    if (value === undefined)
        return { ok: true };
    const result = toJson(value);
    if (new Blob([stringify(result)]).size > LARGEST_RESULT)
        return { ok: true, result: null, too_large: true };
    try {
        return isPlain(value) ? { ok: true, result } : { ok: true, result, result_type: typeName(value) };
    }
    catch {
        return { ok: true, result, result_type: "object" }; // A getter threw.
    }
}
export function failure(error) {
    const failed = { ok: false, error: describe(error) };
    if (!(error instanceof NotApproved))
        return failed;
    const refusal = { status: error.status, reason: error.reason, decided_by: error.decidedBy };
    return { ...failed, raised: { name: error.name, message: error.message, refusal } };
}
export function recordedResult({ data = {}, masked = [] }, decode) {
    const lost = (why) => new Unrestorable(`${data.name ?? "The program"} ran, but its result ${why}`);
    const advice = "Return a reference to the value instead.";
    if (data.too_large)
        throw lost(`was too large to record. ${advice}`);
    if (masked.some((path) => path.startsWith("/data/result")))
        throw lost(`holds a secret, which is masked. ${advice}`);
    if (decode)
        return decode(data.result ?? null);
    if (data.result_type)
        throw lost(`was a ${data.result_type} that JSON cannot hold. Give the gate \`decode\`.`);
    return data.result;
}
export function recordedError({ data = {} }) {
    const { name, message, refusal } = isObject(data.raised) ? data.raised : {};
    if (!isObject(refusal))
        return new StepFailed(`${data.name} failed when it ran: ${data.error}`);
    const kind = REFUSALS.get(name) ?? NotApproved;
    return new kind(String(message), String(refusal.status), String(refusal.reason), String(refusal.decided_by));
}
