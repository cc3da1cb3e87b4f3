import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";

import { BadCallback, ConfigurationError, Run, verifyCallback } from "foldline-client";

import { restore, unmask } from "../dist/edits.js";
import { matches, parse, stringify, toJson } from "../dist/json.js";

test("large integers keep their digits, and text that holds digits stays text", () => {
  const text =
    '{"a":[9007199254740993,-12345678901234567890123,9007199254740991,0.1234567890123456],"b":"\\"9007199254740993\\\\"}';
  const value = parse(text);
  assert.deepEqual(value.a, [9007199254740993n, -12345678901234567890123n, 9007199254740991, 0.1234567890123456]);
  assert.equal(stringify(value), text);
});

test("a number that may have been rounded is not written as an exact integer", () => {
  assert.equal(stringify(2 ** 60), "1.152921504606847e+18");
});

test("anything can be made JSON", () => {
  const loop = {};
  loop.self = loop;
  const broken = Object.defineProperty({}, "x", { enumerable: true, get: () => assert.fail() });
  assert.deepEqual(toJson([loop, broken, new Date(0), new Map([[1, NaN]]), new Set([2n]), undefined, () => 1]), [
    { self: "<circular or nested too deeply>" },
    "<unreadable>",
    "1970-01-01T00:00:00.000Z",
    { 1: "NaN" },
    [2],
    null,
    "<function>",
  ]);
});

test("a masked record matches only what it could have been", () => {
  assert.ok(matches({ a: "key (x) [masked:ab]" }, { a: "key (x) sk-1" }));
  assert.ok(!matches({ a: "key (x) [masked:ab]" }, { a: "other sk-1" }));
  assert.ok(!matches({ a: 1 }, { a: true }));
});

test("an edit keeps each value's type", () => {
  const original = { id: 1n, when: new Date(0), tags: ["a"], note: null };
  const edited = { id: 2, when: "2026-03-01", tags: ["b", "a"], note: "x" };
  assert.deepEqual(restore(original, edited), { ...edited, id: 2n, when: new Date("2026-03-01") });
});

test("an edit that does not fit is refused", () => {
  const when = new Date(0);
  for (const [original, edited] of [
    [{ a: 1 }, { a: "1" }],
    [{ a: 1 }, { a: null }],
    [{ a: 1 }, { b: 1 }],
    [{ a: 1 }, { a: 1, b: 1 }],
    [{ a: 1 }, { a: 9007199254740993n }],
    [{ a: 1n }, { a: 1.5 }],
    [{ a: [1] }, { a: ["x"] }],
    [{ when }, { when: "2026-02-30" }],
    [{ a: 1 }, [1]],
  ]) {
    assert.throws(() => restore(original, edited), TypeError);
  }
});

test("masks are put back, and never made up", () => {
  assert.deepEqual(unmask({ "a/b": ["m"], n: 2 }, { "a/b": ["real"], n: 1 }, ["/args/a~1b/0"]), {
    "a/b": ["real"],
    n: 2,
  });
  assert.throws(() => unmask({ other: "m" }, {}, ["/args/other"]), TypeError);
});

test("a callback is read only with its signature, and while it is fresh", async () => {
  const key = Buffer.alloc(32, 7);
  const secret = `whsec_${key.toString("base64")}`;
  const data = { run: "r", id: "a", status: "approved" };
  const body = JSON.stringify({ type: "approval.approved", data });
  const signed = (time) => ({
    "Webhook-Id": "m",
    "Webhook-Timestamp": String(time),
    "Webhook-Signature": `v1,old v1,${createHmac("sha256", key).update(`m.${time}.${body}`).digest("base64")}`,
  });
  const now = Math.floor(Date.now() / 1000);
  assert.deepEqual(await verifyCallback(Buffer.from(body), signed(now), secret), data);
  assert.deepEqual(await verifyCallback(body, new Headers(signed(now)), secret), data);
  for (const [text, headers] of [
    [`${body} `, signed(now)],
    [body, {}],
    [body, signed(now - 900)],
    [body, signed("x")],
  ]) {
    await assert.rejects(verifyCallback(text, headers, secret), BadCallback);
  }
  for (const bad of [undefined, "", "whsec_"]) await assert.rejects(verifyCallback(body, {}, bad), ConfigurationError);
});

test("bad settings are refused at once", () => {
  for (const [id, options] of [
    ["a/b", {}],
    ["a", { url: "127.0.0.1:8000" }],
    ["a", { key: " " }],
    ["a", { timeout: NaN }],
    ["a", { callbackUrl: "http://127.0.0.1/wake" }],
  ]) {
    assert.throws(() => new Run(id, options), ConfigurationError);
  }
});
