/** Hashes and random ids, from the Web Crypto API. */
const encoder = new TextEncoder();
export function hex(bytes) {
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
export function randomHex(bytes) {
    return hex(crypto.getRandomValues(new Uint8Array(bytes)));
}
export async function sha256(data) {
    const bytes = typeof data === "string" ? encoder.encode(data) : new Uint8Array(data);
    return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));
}
export async function hmac(secret, text) {
    const key = await crypto.subtle.importKey("raw", secret.slice(), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
    return new Uint8Array(await crypto.subtle.sign("HMAC", key, encoder.encode(text)));
}
