/** JSON that keeps every digit of an integer: one beyond 2^53 is a `bigint`, in both directions. */
// The server takes 128 levels, and an event wraps its values in a few of its own.
export const MAX_DEPTH = 100;
export const TOO_DEEP = "<circular or nested too deeply>";
/** The SHA-256 of bytes that a gate has copied. Web Crypto cannot work one out without an await. */
export const DIGESTS = new WeakMap();
const MASK = /\[masked:[^\]]+\]/;
export function isObject(value) {
    if (typeof value !== "object" || value === null)
        return false;
    const prototype = Object.getPrototypeOf(value);
    return prototype === null || Object.getPrototypeOf(prototype) === null;
}
/** Whether it is a `number` too large to tell from its neighbours, so that digits may be lost already. */
export function isRounded(value) {
    return Number.isInteger(value) && !Number.isSafeInteger(value);
}
/** Whether the test holds for the value, or for any value inside it. */
export function some(value, test) {
    return test(value) || (typeof value === "object" && Object.values(value ?? {}).some((each) => some(each, test)));
}
/** A detached JSON copy of any value. It never throws: what has no JSON form becomes text. */
export function toJson(value, within = []) {
    if (value === undefined || value === null)
        return null;
    if (typeof value === "string" || typeof value === "boolean")
        return value;
    if (typeof value === "number")
        return Number.isFinite(value) ? value : String(value);
    if (typeof value === "bigint")
        return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    if (typeof value !== "object")
        return `<${typeof value}>`;
    if (within.includes(value) || within.length >= MAX_DEPTH)
        return TOO_DEEP;
    const convert = (item) => toJson(item, [...within, value]);
    try {
        if (DIGESTS.has(value))
            return `<${value.byteLength} bytes, SHA-256 ${DIGESTS.get(value)}>`;
        if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer)
            return `<${value.byteLength} bytes>`;
        if ("toJSON" in value && typeof value.toJSON === "function")
            return convert(value.toJSON());
        if (Array.isArray(value) || value instanceof Set)
            return Array.from(value, convert);
        if (value instanceof Error || value instanceof RegExp)
            return String(value);
        const entries = value instanceof Map ? [...value] : Object.entries(value);
        const defined = entries.filter(([, item]) => item !== undefined);
        return Object.fromEntries(defined.map(([key, item]) => [String(key), convert(item)]));
    }
    catch {
        return "<unreadable>"; // Someone else's getter must not break the agent.
    }
}
/** Whether the log gives this value back as it is. */
export function isPlain(value, depth = 0) {
    if (depth >= MAX_DEPTH)
        return false;
    if (Array.isArray(value))
        return value.every((item) => isPlain(item, depth + 1));
    if (isObject(value))
        return Object.values(value).every((item) => item === undefined || isPlain(item, depth + 1));
    return toJson(value) === value && !(typeof value === "string" && /\p{Surrogate}/u.test(value));
}
export function stringify(value) {
    if (typeof value === "bigint")
        return String(value);
    // As a float, since `JSON.stringify` would pad it with zeros and pass it off as an exact integer.
    if (typeof value === "number" && isRounded(value))
        return value.toExponential();
    if (Array.isArray(value))
        return `[${value.map(stringify).join(",")}]`;
    if (!isObject(value))
        return JSON.stringify(value);
    const members = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`);
    return `{${members.join(",")}}`;
}
/** Node 20 does not show a reviver a number's digits, so large integers pass through `JSON.parse` as marked text. */
export function parse(text) {
    if (!/\d{16}/.test(text))
        return JSON.parse(text);
    const mark = crypto.randomUUID();
    let inString = false;
    const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
        if (token === '"')
            inString = !inString;
        return !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
    });
    return JSON.parse(marked, (_, value) => typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value);
}
export function same(left, right) {
    return compare(left, right, (a, b) => a === b);
}
/** Whether `recorded` could be `ours` after the server masked it. */
export function matches(recorded, ours) {
    return compare(recorded, ours, (a, b) => {
        if (typeof a !== "string" || !MASK.test(a))
            return a === b;
        const parts = a.split(MASK).map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
        return !parts.join("") || (typeof b === "string" && new RegExp(`^${parts.join(".+")}$`, "s").test(b));
    });
}
export function holdsMask(value) {
    return some(value, (each) => typeof each === "string" && MASK.test(each));
}
function compare(left, right, leaves) {
    if (Array.isArray(left) && Array.isArray(right)) {
        return left.length === right.length && left.every((item, index) => compare(item, right[index], leaves));
    }
    if (!isObject(left) || !isObject(right))
        return leaves(left, right);
    return hasSameKeys(left, right) && Object.keys(left).every((key) => compare(left[key], right[key], leaves));
}
export function hasSameKeys(left, right) {
    const keys = Object.keys(left);
    return keys.length === Object.keys(right).length && keys.every((key) => Object.hasOwn(right, key));
}
