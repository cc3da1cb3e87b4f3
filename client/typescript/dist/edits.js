/** Turns approved arguments back into the caller's values. What does not fit throws a TypeError that quotes no value. */
import { hasSameKeys, isObject, isRounded, same, toJson } from "./json.js";
import { childPath } from "./patch.js";
/** The approved arguments, with our own value at each of the `masked` pointers. */
export function unmask(approved, ours, masked, path = "/args") {
    if (masked.includes(path)) {
        if (ours === undefined)
            throw new TypeError("it holds a masked value that the caller never sent");
        return ours;
    }
    if (typeof approved !== "object" || approved === null)
        return approved;
    const own = new Map(typeof ours === "object" ? Object.entries(ours ?? {}) : []);
    const inner = (item, key) => unmask(item, own.get(String(key)), masked, childPath(path, key));
    if (Array.isArray(approved))
        return approved.map(inner);
    return Object.fromEntries(Object.entries(approved).map(([key, item]) => [key, inner(item, key)]));
}
/** A copy of `approved` in the types of `original`. Types are gone at run time, so the original is all there is to go by. */
export function restore(original, approved, path = "args") {
    if (Array.isArray(original) && Array.isArray(approved)) {
        const shown = original.map((item) => toJson(item));
        return approved.map((item, index) => {
            // Items may move or be added, so a changed one takes its nearest original's type.
            const from = same(shown[index], item) ? index : shown.findIndex((each) => same(each, item));
            return restore(original[from < 0 ? Math.min(index, shown.length - 1) : from], item, childPath(path, index));
        });
    }
    const shown = toJson(original);
    if (isObject(original) && isObject(shown) && isObject(approved)) {
        if (!hasSameKeys(shown, approved))
            throw new TypeError(`${path} takes exactly: ${Object.keys(shown).join(", ")}`);
        const entries = Object.entries(approved);
        return Object.fromEntries(entries.map(([key, item]) => [key, restore(original[key], item, childPath(path, key))]));
    }
    if (same(shown, approved))
        return original instanceof Date ? new Date(original) : original;
    if (original === null || original === undefined)
        return approved;
    if (typeof original === "bigint" && Number.isSafeInteger(approved))
        return BigInt(approved);
    if (typeof original === "number" && (typeof approved === "bigint" || isRounded(approved))) {
        throw new TypeError(`${path} is too large for a number, which would round it`);
    }
    if (original instanceof Date && typeof approved === "string" && isExactTime(approved))
        return new Date(approved);
    if (typeof original !== "object" && typeof original === typeof approved)
        return approved;
    throw new TypeError(`${path} cannot be read as the ${typeName(original)} that it was`);
}
export function typeName(value) {
    return typeof value === "object" ? (value?.constructor?.name ?? "Object") : typeof value;
}
/** `Date` would read 30 February as 2 March, and a time without a zone as local. */
function isExactTime(text) {
    const read = new Date(text).toJSON();
    return [read, read?.replace(".000Z", "Z"), read?.replace("T00:00:00.000Z", "")].includes(text);
}
