import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import * as foldline from "foldline-client";

import { approve, edit, reject, SECRET, Watched } from "./console.js";

const { Run, Suspended } = foldline;
const ORDER = { order: "A-4417", amount: 120 };

/** A watched run, a way to start it, and the arguments that its gates ran with. */
function agent(options) {
  const [watched, ran] = [new Watched(), []];
  const start = (program, more) =>
    new Run(watched.id, { ...options, ...more }).execute((run) =>
      program(run, (name, gate) => run.gate(name, (args) => (ran.push(args), "done"), gate)),
    );
  return { watched, ran, start };
}

function claimElsewhere(watched) {
  return fetch(`${process.env.FOLDLINE_URL}/api/v1/runs/${watched.id}/approvals/step-1-1/claim`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.FOLDLINE_KEY}` },
    body: JSON.stringify({ claimant: "a start that was then killed" }),
  });
}

/** Pass the client's requests through `change`, which stands for the network. */
function intercept(t, change) {
  const real = fetch;
  t.mock.method(globalThis, "fetch", (url, init) => change(url, () => real(url, init)));
}

test("events arrive in order, and a refused one takes no other with it", async () => {
  const { watched, start } = agent();
  await start((run) => {
    for (let n = 0; n < 600; n++) run.event(n === 300 ? "console.resumed" : "tick", { n, id: 2n ** 70n });
  });
  const events = (await watched.events()).slice(1, -1);
  assert.deepEqual(
    events.map(({ data }) => data.n ?? data.code),
    Array.from({ length: 600 }, (_, n) => (n === 300 ? "event_refused" : n)),
  );
  assert.equal(events[0].data.id, 2n ** 70n);
});

test("the server folds the patches to each state that was set", async () => {
  const { watched, start } = agent();
  let seed = 1;
  const pick = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const some = (make) => Array.from({ length: pick(4) }, make);
  const keys = ["a", "b/~", "", "__proto__", "constructor"];
  const value = (depth) =>
    [
      () => [0, 1, true, null, "x", 2n ** 64n][pick(6)],
      () => some(() => value(depth - 1)),
      () => Object.fromEntries(some(() => [keys[pick(5)], value(depth - 1)])),
    ][depth && pick(3)]();
  const states = Array.from({ length: 40 }, (_, n) => ({ n, list: some(() => pick(3)), value: value(3) }));
  await start((run) => states.forEach((state) => run.setState(state)));
  for (const [n, { seq, change }] of (await watched.events("state.changed")).entries()) {
    assert.ok(change.patch);
    assert.deepEqual((await watched.api(`/state?path=/state&at=${seq}`)).value, states[n]);
  }
});

test("a run that is suspended at each of two gates and a question records nothing twice", async () => {
  const { watched, ran, start } = agent({ wait: false });
  const program = async (run, gate) => {
    run.message("user", `My key is ${SECRET}`);
    run.modelRequest("m", [{ role: "user", content: "Hello" }]);
    run.modelResponse("m", "Refund it.", { inputTokens: 10, outputTokens: 2 });
    run.setState({ count: 1 });
    await gate("refund", { change: { merge: { refunded: true } } })(ORDER);
    run.setState({ ...run.state, count: run.state.count + 1 });
    const id = await run.question("Which account?", { schema: { type: "integer" } });
    await gate("mail")({ id });
    return run.state;
  };
  for (const answer of [approve, { decision: "answer", answer: 2n ** 53n + 1n }, approve]) {
    await assert.rejects(start(program), Suspended);
    await assert.rejects(start(program), Suspended);
    assert.equal((await watched.api()).status, "waiting");
    await watched.decide(answer);
  }
  const state = { count: 2, refunded: true };
  assert.deepEqual([await start(program), await start(program)], [state, state]);
  assert.deepEqual(ran, [ORDER, { id: 2n ** 53n + 1n }]);
  const { said, tokens } = await watched.conversation();
  assert.deepEqual([said.length, tokens, (await watched.events("state.changed")).length], [2, [10, 2], 2]);
  assert.deepEqual((await watched.summary()).findings, []);
});

test("a suspension that the program swallows still suspends, and gates side by side each ask", async () => {
  const { watched, start } = agent({ wait: false });
  const program = (_, gate) => Promise.all([gate("refund")(ORDER), gate("mail")({})]).catch(() => "swallowed");
  await assert.rejects(start(program), Suspended);
  assert.deepEqual(
    (await watched.cards()).map(({ status }) => status),
    ["pending", "pending"],
  );
});

test("two starts at once run it once, and the run completes", async () => {
  const { watched, ran, start } = agent({ wait: false });
  const program = (_, gate) => gate("refund")(ORDER);
  await assert.rejects(start(program), Suspended);
  await watched.decide(approve);
  await Promise.allSettled([start(program), start(program), start(program)]);
  const { status, outcomes } = await watched.summary();
  assert.deepEqual([ran, status, outcomes], [[ORDER], "completed", ["succeeded"]]);
});

test("a gate beside one that is denied leaves no claim without a result", async () => {
  const { watched, start } = agent();
  const program = (_, gate) =>
    Promise.all([gate("credit")({ amount: 900 }), gate("credit")({ amount: 1 }), gate("refund")(ORDER)]);
  await assert.rejects(start(program), foldline.Rejected);
  const { outcomes, findings } = await watched.summary();
  assert.deepEqual([outcomes.includes("in doubt"), findings], [false, []]);
});

test("other arguments at the same place are drift", async () => {
  const { ran, start } = agent();
  await start((_, gate) => gate("credit")({ amount: 1 }));
  await assert.rejects(
    start((_, gate) => gate("credit")({ amount: 2 })),
    foldline.StepDrift,
  );
  await assert.rejects(
    start((_, gate) => gate("refund")({ amount: 1 })),
    foldline.StepDrift,
  );
  await start((_, gate) => gate("credit")({ amount: 2 }), { resume: false });
  assert.deepEqual(ran, [{ amount: 1 }, { amount: 2 }]);
});

test("a claim with no result is in doubt, at every later start", async () => {
  const { watched, ran, start } = agent();
  const program = (_, gate) => gate("refund")(ORDER);
  await assert.rejects(start(program, { wait: false }), Suspended);
  await watched.decide(approve);
  await claimElsewhere(watched);
  await assert.rejects(start(program), foldline.InDoubt);
  await assert.rejects(start(program), foldline.InDoubt);
  const { status, outcomes } = await watched.summary();
  assert.deepEqual([ran, status, outcomes], [[], "failed", ["in doubt"]]);
});

test("a secret runs with its real value beside an edit, and a large integer with all its digits", async () => {
  const { watched, ran, start } = agent();
  const running = start((_, gate) => gate("refund")({ token: SECRET, cents: 1n }));
  const { args } = await watched.pending();
  assert.notEqual(args.token, SECRET);
  await watched.answering(running, edit({ ...args, cents: 2n ** 53n + 1n }));
  assert.deepEqual(ran, [{ token: SECRET, cents: 2n ** 53n + 1n }]);
  assert.deepEqual((await watched.summary()).outcomes, ["succeeded"]);
});

test("an edit that a number would round runs nothing, and the card says why", async () => {
  const { watched, ran, start } = agent();
  const running = start((_, gate) => gate("refund")(ORDER));
  await assert.rejects(watched.answering(running, edit({ ...ORDER, amount: 2n ** 53n + 1n })), { status: "mismatch" });
  const [card] = await watched.cards();
  assert.deepEqual([ran, card.outcome], [[], "not run"]);
  assert.match(card.reason, /amount is too large/);
});

test("a number that may have been rounded is never asked about", async () => {
  const { watched, start } = agent();
  await assert.rejects(
    start((_, gate) => gate("credit")({ amount: 1, account: 2 ** 60 })),
    { status: "invalid" },
  );
  assert.deepEqual(await watched.cards(), []);
});

test("arguments that change while it waits run as they were approved", async () => {
  const { watched, ran, start } = agent();
  const make = () => ({
    items: [{ amount: 1 }],
    body: Buffer.from("alice"),
    raw: new ArrayBuffer(1),
    to: new Map([["a", { n: 1 }]]),
    tags: new Set(["a"]),
    when: new Date(0),
    url: new URL("http://127.0.0.1/a"),
  });
  const args = make();
  const running = start((_, gate) => gate("refund")(args));
  await watched.pending();
  args.items[0].amount = args.to.get("a").n = args.body[0] = new Uint8Array(args.raw)[0] = 99;
  args.tags.add("b");
  args.when.setTime(5);
  args.url.pathname = "/b";
  await watched.answering(running, approve);
  assert.deepEqual([ran, ran[0].url.pathname], [[make()], "/a"]);
});

test("an instance with `toJSON` runs only if it still reads as it was approved", async () => {
  class Account {
    name = "alice";
    toJSON = () => this.name;
  }
  for (const [name, outcome, runs] of [
    ["alice", "succeeded", 1],
    ["mallory", "not run", 0],
  ]) {
    const [{ watched, ran, start }, to] = [agent(), new Account()];
    const running = start((_, gate) => gate("refund")({ to }).catch((error) => error.status));
    await watched.pending();
    to.name = name;
    assert.equal(await watched.answering(running, approve), runs ? "done" : "mismatch");
    assert.deepEqual([ran.length, (await watched.summary()).outcomes], [runs, [outcome]]);
  }
});

test("bytes show with their SHA-256, other bytes are drift, and an edit beside them keeps them", async () => {
  const shown = `<5 bytes, SHA-256 ${createHash("sha256").update("alice").digest("hex")}>`;
  for (const [make, options] of [
    [(text) => Buffer.from(text)],
    [(text) => new TextEncoder().encode(text), { parse: (edited) => edited }],
  ]) {
    const { watched, ran, start } = agent({ wait: false });
    const sending = (text) => (_, gate) => gate("refund", options)({ body: make(text), n: 1 });
    await assert.rejects(start(sending("alice")), Suspended);
    assert.equal((await watched.pending()).args.body, shown);
    await watched.decide(edit({ body: shown, n: 2 }));
    // A failed run would withdraw the approval.
    const other = (run, gate) => sending("mallo")(run, gate).catch((error) => Promise.reject(new Suspended(error.name)));
    await assert.rejects(start(other), /StepDrift/);
    await start(sending("alice"));
    assert.deepEqual(ran, [{ body: make("alice"), n: 2 }]);
  }
});

test("what a card cannot show is refused before anything is asked", async () => {
  class Account {
    #name = "alice";
    toString = () => this.#name;
  }
  class Packed {
    toJSON = () => Buffer.from("alice");
  }
  const loop = [];
  loop.push(loop);
  const getter = Object.defineProperty({}, "to", { enumerable: true, get: () => "alice" });
  const values = [new Account(), new Packed(), new URLSearchParams("to=a"), new FormData(), new Blob(["a"]), getter];
  values.push(() => 1, Symbol(), { [Symbol()]: 1 }, { toJSON: () => 1 }, new Map([[1, 1]]), new Set([new Error()]));
  values.push(new Float32Array(1), new Date(NaN), Promise.resolve(), [undefined], loop);
  const { watched, ran, start } = agent();
  await start(async (_, gate) => {
    const refused = { name: "ConfigurationError", message: /^args\/v.* cannot be shown\. Pass / };
    for (const v of values) await assert.rejects(gate("credit")({ amount: 1, v }), refused);
  });
  assert.deepEqual([ran, await watched.cards()], [[], []]);
});

test("a status that the client does not know is a no", async (t) => {
  const { ran, start } = agent();
  intercept(t, (url, send) => (url.endsWith("/approvals") ? Response.json({ status: "granted" }) : send()));
  await assert.rejects(
    start((_, gate) => gate("credit")({ amount: 1 })),
    { name: "NotApproved", status: "granted" },
  );
  assert.deepEqual(ran, []);
});

test("with the server away, recording goes on and a gate says no", async (t) => {
  const { ran, start } = agent({ timeout: 0.05 });
  intercept(t, () => Promise.reject(new TypeError("fetch failed")));
  const program = (run, gate) => (run.message("user", "Hello"), gate("credit")({ amount: 1 }).catch((error) => error));
  const { name, status } = await start(program);
  assert.deepEqual([name, status, ran], ["NoAnswer", "unavailable", []]);
});

test("a wait that times out withdraws its request", async () => {
  const { watched, start } = agent({ timeout: 3 });
  await assert.rejects(
    start((_, gate) => gate("refund")(ORDER)),
    foldline.NoAnswer,
  );
  assert.equal((await watched.cards())[0].status, "cancelled");
});

test("a function that threw is not run by a later start, whether or not the program caught its error", async () => {
  let tries = 0;
  const failing = (run) => run.gate("credit", () => assert.fail(`try ${++tries}`))({ amount: 1 });
  const [caught, fatal] = [agent(), agent()];
  for (const name of ["AssertionError", "StepFailed"]) {
    assert.equal(await caught.start((run) => failing(run).catch((error) => error.name)), name);
  }
  await assert.rejects(fatal.start(failing), /try 2/);
  for (let n = 0; n < 2; n++) await assert.rejects(fatal.start(failing), { name: "StepFailed", message: /try 2/ });
  assert.deepEqual([tries, (await fatal.watched.summary()).outcomes], [2, ["failed"]]);
  const retrying = (run, gate) => failing(run).catch(() => gate("credit")({ amount: 1 }));
  assert.deepEqual([await fatal.start(retrying), await fatal.start(retrying), fatal.ran.length], ["done", "done", 1]);
});

test("after an expiry one start throws, and the next asks anew", async () => {
  const { watched, start } = agent({ wait: false });
  const program = (_, gate) => gate("refund", { expiresIn: 1 })(ORDER);
  await assert.rejects(start(program), Suspended);
  while ((await watched.api("/approvals/step-1-1?wait=5")).status === "pending");
  await assert.rejects(start(program), foldline.NoAnswer);
  await assert.rejects(start(program), Suspended);
  assert.equal((await watched.cards()).length, 2);
});

test("a start that suspends after another has completed the run leaves it completed", async () => {
  const { watched, start } = agent({ wait: false });
  const program = (_, gate) => gate("refund")(ORDER);
  const slow = (run, gate) => program(run, gate).catch(() => watched.decide(approve).then(() => start(program)));
  await assert.rejects(start(slow), Suspended);
  assert.equal((await watched.api()).status, "completed");
});

test("a late start that is in doubt leaves a completed run completed", async () => {
  const { watched, start } = agent({ wait: false });
  const program = (_, gate) => gate("refund")(ORDER);
  await assert.rejects(start(program), Suspended);
  await watched.decide(approve);
  await claimElsewhere(watched);
  await start((run, gate) => program(run, gate).catch(() => "checked by hand"));
  await assert.rejects(start(program), foldline.InDoubt);
  assert.equal((await watched.api()).status, "completed");
});

test("a rejection stands", async () => {
  const { watched, start } = agent();
  const program = (_, gate) => gate("refund")(ORDER);
  const rejected = { name: "Rejected", reason: reject.reason, decidedBy: "user:ines" };
  await assert.rejects(watched.answering(start(program), reject), rejected);
  await assert.rejects(start(program), rejected);
});

test("a result that the log cannot give back is not passed off as the real one", async () => {
  const returning = (value, options) => (run) => run.gate("credit", () => value, options)({ amount: 1 });
  for (const value of [SECRET, new Date(0)]) {
    const { start } = agent();
    assert.equal(await start(returning(value)), value);
    await assert.rejects(start(returning(value)), foldline.Unrestorable);
    if (value !== SECRET) assert.deepEqual(await start(returning(null, { decode: (text) => new Date(text) })), value);
  }
});

test("a masked answer is not passed off as the real one", async () => {
  const { watched, start } = agent();
  const asking = start((run) => run.question("Which key?"));
  await assert.rejects(watched.answering(asking, { decision: "answer", answer: SECRET }), foldline.MaskedAnswer);
});

test("a gate inside a gate needs a key", async () => {
  const nested = (options) => (run, gate) =>
    run.gate("credit", () => gate("credit", options)({ amount: 2 }))({ amount: 1 });
  await assert.rejects(agent().start(nested()), foldline.ConfigurationError);
  assert.equal(await agent().start(nested({ key: "inner" })), "done");
});

test("a pause suspends a run that does not wait, and its approval keeps", async () => {
  const { watched, ran, start } = agent({ wait: false });
  const program = (_, gate) => gate("refund")(ORDER);
  await assert.rejects(start(program), Suspended);
  await watched.control("pause");
  await watched.decide(approve);
  await assert.rejects(start(program), /paused/);
  await watched.control("resume");
  await start(program);
  assert.deepEqual(ran, [ORDER]);
});

test("after another's change, the next write is the whole state", async () => {
  const { watched, start } = agent();
  await start(async (run) => {
    run.setState({ items: [1] });
    await run.flush();
    await watched.api("/events", { type: "state.changed", change: { snapshot: {} } });
    run.message("user", "One more.");
    await run.flush();
    run.setState({ items: [1, 2] });
  });
  assert.deepEqual((await watched.api("/state")).state, { items: [1, 2] });
});

test("a revert shows in the state, and a spent budget halts", async () => {
  const { watched, start } = agent({ budget: { tokens: 5 } });
  const program = async (run) => {
    run.setState({ total: 1 });
    run.checkpoint();
    run.setState({ total: 2 });
    await run.flush();
    await watched.control("revert");
    await run.obey();
    assert.deepEqual(run.state, { total: 1 });
    run.modelResponse("m", "", { inputTokens: 9 });
    await run.obey();
  };
  await assert.rejects(start(program), foldline.Halted);
});
