import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent, Runner, RunState, setTracingDisabled, tool, Usage } from "@openai/agents";
import { Halted, Run, Suspended } from "foldline-client";
import { runAgent } from "foldline-client/openai-agents";
import { z } from "zod";

import { support } from "../examples/openai-agents.ts";
import { approve, edit, reject, Watched } from "./console.js";

setTracingDisabled(true);

const [ORDER, LESS] = [120, 80].map((amount) => ({ order: "A-4417", amount }));
const DONE = [
  { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text: "Done." }] },
];

function call(callId, name, args) {
  return [{ type: "function_call", callId, name, arguments: typeof args === "string" ? args : JSON.stringify(args) }];
}

/** A model that gives these replies in turn. `prompts` has what it was sent. */
function scripted(...replies) {
  const prompts = [];
  const usage = () => new Usage({ inputTokens: 10, outputTokens: 2 });
  const getResponse = async ({ input }) => ({
    output: replies[prompts.push(JSON.stringify(input)) - 1],
    usage: usage(),
  });
  return { prompts, getResponse };
}

function agent(model, { wait, inner } = {}) {
  const [watched, ran] = [new Watched(), []];
  const make = (name, execute, more) => tool({ name, description: name, parameters: z.object({}), execute, ...more });
  const parameters = z.object({ order: z.string(), amount: z.number() });
  const blocks = { name: "no", run: async () => ({ behavior: { type: "rejectContent", message: "Blocked." } }) };
  const tools = [
    make("refund", (args) => (ran.push(args), "sent"), { parameters, needsApproval: true }),
    make("look", () => "paid"),
    make("broken", () => assert.fail("down"), { needsApproval: true }),
    make("fatal", () => Promise.reject(new Error("down")), { needsApproval: true, errorFunction: null }),
    make("guarded", () => "ran", { needsApproval: true, inputGuardrails: [blocks] }),
  ];
  if (inner) tools.push(new Agent({ name: "inner", model: inner, tools: [...tools] }).asTool({ toolName: "ask" }));
  const support = new Agent({ name: "support", model: "scripted", tools });
  const runner = new Runner({ modelProvider: { getModel: () => model } });
  let saved;
  const start = () =>
    new Run(watched.id, { wait }).execute(async (run) => {
      const input = saved ? await RunState.fromString(support, saved) : "It broke.";
      return (await runAgent(run, runner, support, input, { save: (state) => (saved = state) })).finalOutput;
    });
  return { watched, ran, start };
}

test("an approval, a failure, a guardrail and a rejection each read as what they were", async () => {
  const model = scripted(
    call("c1", "look", {}),
    call("c2", "refund", ORDER),
    call("c3", "broken", {}),
    call("c4", "guarded", {}),
    call("c5", "refund", LESS),
    DONE,
  );
  const { watched, ran, start } = agent(model);
  assert.equal(await watched.answering(start(), approve, approve, approve, reject), "Done.");
  assert.deepEqual(ran, [ORDER]);
  assert.match(model.prompts[5], /Ask for a photo first/);
  const { calls, ...summary } = await watched.summary();
  assert.deepEqual(
    calls.map((each) => each[2]),
    ["ok", "ok", "failed", "rejected", "rejected"],
  );
  assert.deepEqual(summary, { status: "completed", outcomes: ["succeeded", "failed", "not run", null], findings: [] });
  assert.deepEqual(await watched.conversation(), { said: ["user: It broke.", "assistant: Done."], tokens: [60, 12] });
});

test("it suspends, stays so until answered, and runs an edit once however often it resumes", async () => {
  const model = scripted(call("c1", "refund", ORDER), call("c2", "refund", LESS), DONE, DONE);
  const { watched, ran, start } = agent(model, { wait: false });
  await assert.rejects(start(), Suspended);
  await assert.rejects(start(), Suspended);
  await watched.decide(edit(LESS));
  assert.equal(await start(), "Done.");
  assert.deepEqual([await start(), ran, model.prompts.length], ["Done.", [LESS], 3]);
  const expected = { status: "completed", calls: [["refund", LESS, "ok"]], outcomes: ["succeeded"], findings: [] };
  assert.deepEqual(await watched.summary(), expected);
});

test("an approval does not pass to another call with the same id", async () => {
  const { watched, ran, start } = agent(scripted(call("c1", "refund", ORDER), call("c1", "refund", LESS), DONE));
  await assert.rejects(watched.answering(start(), approve), /c1/);
  assert.deepEqual(ran, [ORDER]);
});

test("an error that ends the run is that call's failure, and a later start does not run it again", async () => {
  const model = scripted(call("c1", "fatal", {}), DONE);
  const { watched, start } = agent(model);
  await assert.rejects(watched.answering(start(), approve), /down/);
  await start();
  assert.match(model.prompts[1], /already run/);
  assert.deepEqual((await watched.summary()).outcomes, ["failed"]);
});

test("a halt leaves an approval unclaimed, and it runs after a resume", async () => {
  const { watched, ran, start } = agent(scripted(call("c1", "refund", ORDER), DONE), { wait: false });
  await assert.rejects(start(), Suspended);
  await watched.decide(approve);
  await watched.control("halt");
  await assert.rejects(start(), Halted);
  assert.deepEqual((await watched.summary()).outcomes, ["unclaimed"]);
  await watched.control("resume");
  await start();
  assert.deepEqual([ran, (await watched.summary()).outcomes], [[ORDER], ["succeeded"]]);
});

test("a call of an agent that runs as a tool gets its card and its outcome", async () => {
  const inner = scripted(call("i1", "refund", ORDER), DONE);
  const { watched, ran, start } = agent(scripted(call("c1", "ask", { input: "Refund it." }), DONE), {
    inner,
    wait: false,
  });
  await assert.rejects(start(), Suspended);
  await watched.decide(approve);
  await start();
  const { calls, ...summary } = await watched.summary();
  assert.deepEqual([ran, summary], [[ORDER], { status: "completed", outcomes: ["succeeded"], findings: [] }]);
  assert.deepEqual(
    calls.map(([name, , status]) => [name, status]),
    [
      ["ask", "ok"],
      ["refund", "ok"],
    ],
  );
});

test("an integer that the SDK would round runs nothing", async () => {
  const { watched, ran, start } = agent(
    scripted(call("c1", "refund", '{"order":"A","amount":9007199254740993}'), DONE),
  );
  await start();
  assert.deepEqual(
    [ran, (await watched.summary()).calls],
    [[], [["refund", { order: "A", amount: 2n ** 53n + 1n }, "rejected"]]],
  );
});

test("a halt stops it", async () => {
  const { watched, start } = agent(scripted(call("c1", "refund", ORDER), DONE));
  await assert.rejects(watched.answering(start(), { ...reject, halt: true }), Halted);
});

test("the example", async () => {
  const [watched, store, model] = [new Watched(), new Map(), scripted(call("c1", "refund", ORDER), DONE)];
  await assert.rejects(support(model, watched.id, "It broke.", store), Suspended);
  await watched.decide(approve);
  assert.equal(await support(model, watched.id, "It broke.", store), "Done.");
  assert.match(model.prompts[1], /Refunded 120 on A-4417/);
});
