import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { OpenTelemetry } from "@ai-sdk/otel";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { generateText, isStepCount, simulateReadableStream, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { ConfigurationError, Halted, Run, Suspended } from "foldline-client";
import { gated } from "foldline-client/ai";
import { z } from "zod";

import { support } from "../examples/ai-sdk.ts";
import { approve, edit, reject, Watched } from "./console.js";

const [ORDER, LESS] = [120, 80].map((amount) => ({ order: "A-4417", amount }));
const call = (toolCallId, toolName, args) => ({ type: "tool-call", toolCallId, toolName, input: JSON.stringify(args) });
const DONE = [{ type: "text", text: "Done." }];

/** A model that gives these replies in turn. `prompts` has what it was sent. */
function scripted(...replies) {
  const prompts = [];
  const next = ({ prompt }) => {
    const content = replies[prompts.push(JSON.stringify(prompt)) - 1];
    const finishReason = { unified: content === DONE ? "stop" : "tool-calls" };
    const usage = { inputTokens: { total: 10 }, outputTokens: { total: 2 } };
    return { content, finishReason, usage, warnings: [], response: { id: crypto.randomUUID() } };
  };
  const doStream = async (options) => {
    const { content, response, finishReason, usage } = next(options);
    const text = ["start", "delta", "end"].map((part) => ({ type: `text-${part}`, id: "t", delta: "Done." }));
    const parts = content === DONE ? text : content;
    const chunks = [{ type: "response-metadata", ...response }, ...parts, { type: "finish", finishReason, usage }];
    return { stream: simulateReadableStream({ chunks }) };
  };
  return Object.assign(new MockLanguageModelV4({ doGenerate: async (options) => next(options), doStream }), {
    prompts,
  });
}

function agent(generate, model, { wait, ...more } = {}) {
  const [watched, ran] = [new Watched(), []];
  const inputSchema = z.object({ order: z.string(), amount: z.number() });
  const tools = {
    refund: tool({ inputSchema, execute: (args) => (ran.push(args), "sent") }),
    look: tool({ inputSchema: z.object({}), execute: () => "paid" }),
    broken: tool({ inputSchema: z.object({}), needsApproval: true, execute: () => assert.fail("down") }),
  };
  let messages = [{ role: "user", content: "It broke." }];
  const start = (options, read = (result) => result.text) =>
    new Run(watched.id, { wait }).execute(async (run) => {
      const wrapped = gated(run, generate, {
        tools: ["refund"],
        save: (saved) => (messages = JSON.parse(JSON.stringify(saved))),
        ...more,
      });
      return read(await wrapped({ model, messages, tools, stopWhen: isStepCount(9), ...options?.(run) }));
    });
  return { watched, ran, start };
}

for (const generate of [generateText, streamText]) {
  test(`${generate.name}: an approval, a failure and a rejection each read as what they were`, async () => {
    const model = scripted(
      [call("c1", "look", {})],
      [call("c2", "refund", ORDER)],
      [call("c3", "broken", {})],
      [call("c2", "refund", ORDER)],
      DONE,
    );
    const { watched, ran, start } = agent(generate, model);
    assert.equal(await watched.answering(start(), approve, approve, reject), "Done.");
    assert.deepEqual(ran, [ORDER]);
    assert.match(model.prompts[4], /Ask for a photo first/);
    assert.deepEqual(await watched.summary(), {
      status: "completed",
      calls: [
        ["look", {}, "ok"],
        ["refund", ORDER, "ok"],
        ["broken", {}, "failed"],
        ["refund", ORDER, "rejected"],
      ],
      outcomes: ["succeeded", "failed", null],
      findings: [],
    });
    assert.deepEqual(await watched.conversation(), { said: ["user: It broke.", "assistant: Done."], tokens: [50, 10] });
  });

  test(`${generate.name}: it suspends, stays so until answered, and runs an edit once however often it resumes`, async () => {
    const first = [call("c1", "refund", ORDER), call("c2", "look", {})];
    const model = scripted([call("c0", "look", {})], first, [call("c3", "refund", LESS)], DONE, DONE);
    const { watched, ran, start } = agent(generate, model, { wait: false });
    await assert.rejects(start(), Suspended);
    await assert.rejects(start(), Suspended);
    assert.deepEqual([ran, (await watched.api()).status], [[], "waiting"]);
    await watched.decide(edit(LESS));
    assert.equal(await start(), "Done.");
    const { calls, ...summary } = await watched.summary();
    assert.deepEqual(summary, { status: "completed", outcomes: ["succeeded"], findings: [] });
    assert.deepEqual(calls, [
      ["look", {}, "ok"],
      ["look", {}, "ok"],
      ["refund", LESS, "ok"],
    ]);
    assert.deepEqual(await watched.conversation(), { said: ["user: It broke.", "assistant: Done."], tokens: [40, 8] });
    assert.equal(model.prompts[3].match(/"c0"/g).length, 2); // The call and its result.
    assert.equal(await start(), "Done.");
    assert.deepEqual([ran, model.prompts.length, (await watched.api()).status], [[LESS], 4, "completed"]);
  });

  test(`${generate.name}: parallel calls are all asked before it suspends`, async () => {
    const model = scripted([call("c1", "refund", ORDER), call("c2", "refund", LESS)], DONE);
    const { watched, ran, start } = agent(generate, model, { wait: false });
    await assert.rejects(start(), Suspended);
    assert.equal((await watched.cards()).length, 2);
    await watched.decide(approve, approve);
    assert.deepEqual([await start(), ran], ["Done.", [ORDER, LESS]]);
  });

  test(`${generate.name}: an early resume and a halt print nothing, and the approval stays unclaimed`, async (t) => {
    const printed = t.mock.method(console, "error");
    const { watched, ran, start } = agent(generate, scripted([call("c1", "refund", ORDER)], DONE), { wait: false });
    await assert.rejects(start(), Suspended);
    await assert.rejects(start(), Suspended);
    await watched.decide(approve);
    await watched.control("halt");
    await assert.rejects(start(), Halted);
    const { calls, outcomes } = await watched.summary();
    assert.deepEqual([calls, outcomes, printed.mock.callCount()], [[], ["unclaimed"], 0]);
    await watched.control("resume");
    await start();
    assert.deepEqual([ran, (await watched.summary()).outcomes], [[ORDER], ["succeeded"]]);
  });

  test(`${generate.name}: a halt stops it`, async () => {
    const { watched, ran, start } = agent(generate, scripted([call("c1", "refund", ORDER)], DONE));
    const halted = assert.rejects(start(), Halted);
    await watched.decide({ ...reject, halt: true });
    await halted;
    assert.deepEqual(ran, []);
  });
}

const until = (type) => async (result) => {
  for await (const part of result.fullStream) if (part.type === type) break;
};

test("a stream that is left while a tool runs records its result, and calls no model again", async () => {
  const model = scripted([call("c1", "refund", ORDER)], DONE);
  const { watched, start } = agent(streamText, model);
  const { promise: begun, resolve } = Promise.withResolvers();
  const refund = tool({ inputSchema: z.looseObject({}), execute: () => (resolve(), sleep(200, "sent")) });
  const leave = (result) => Promise.race([begun, result.text]);
  await watched.answering(
    start(() => ({ tools: { refund } }), leave),
    approve,
  );
  const expected = { status: "completed", calls: [["refund", ORDER, "ok"]], outcomes: ["succeeded"], findings: [] };
  assert.deepEqual([await watched.summary(), model.prompts.length], [expected, 1]);
  assert.equal((await watched.events("run.completed"))[0].data.partial, true);
});

test("a stream that is left while it waits runs nothing, and leaves no request open", async () => {
  const { watched, ran, start } = agent(streamText, scripted([call("c1", "refund", ORDER)], DONE));
  await start(undefined, (result) => Promise.race([watched.pending(), result.text]));
  const [{ status, calls }, [card]] = [await watched.summary(), await watched.cards()];
  assert.deepEqual([ran, status, calls, card.status], [[], "completed", [], "cancelled"]);
});

test("a stream that is left as it suspends is still saved", async () => {
  const { watched, ran, start } = agent(streamText, scripted([call("c1", "refund", ORDER)], DONE), { wait: false });
  await assert.rejects(start(undefined, until("tool-approval-request")), Suspended);
  await watched.decide(approve);
  assert.deepEqual([await start(), ran], ["Done.", [ORDER]]);
});

test("a call that a schema turns into what a card cannot show is refused", async () => {
  const model = scripted([call("c1", "refund", { to: "a=1" })], DONE);
  const { watched, start } = agent(generateText, model);
  const inputSchema = z.object({ to: z.string().transform((text) => new URLSearchParams(text)) });
  await start(() => ({ tools: { refund: tool({ inputSchema, execute: () => "sent" }) } }));
  assert.deepEqual([(await watched.summary()).calls[0][2], await watched.cards()], ["rejected", []]);
  assert.match(model.prompts[1], /cannot be shown/);
});

test("a model that insists on its own arguments after an edit is asked about again", async () => {
  const { watched, ran, start } = agent(
    generateText,
    scripted([call("c1", "refund", ORDER)], [call("c2", "refund", ORDER)], DONE),
  );
  await watched.answering(start(), edit(LESS), reject);
  const { outcomes, findings } = await watched.summary();
  assert.deepEqual([ran, outcomes, findings], [[], ["not run", null], []]);
});

test("a state that cannot be saved fails the run", async () => {
  const save = () => assert.fail("disk full");
  const { watched, start } = agent(generateText, scripted([call("c1", "refund", ORDER)]), { wait: false, save });
  await assert.rejects(start(), /disk full/);
  assert.equal((await watched.api()).status, "failed");
});

test("settings that would leave a tool ungated or a run stranded are refused", async () => {
  for (const options of [{ tools: ["refnud"] }, { wait: false, save: undefined }]) {
    await assert.rejects(agent(generateText, scripted(), options).start(), ConfigurationError);
  }
});

function asOtlp(span) {
  const nanoseconds = ([seconds, rest]) => String(BigInt(seconds) * 10n ** 9n + BigInt(rest));
  const typed = (value) => {
    if (Array.isArray(value)) return { arrayValue: { values: value.map(typed) } };
    return {
      [Number.isInteger(value) ? "intValue" : typeof value === "number" ? "doubleValue" : "stringValue"]: value,
    };
  };
  return {
    traceId: span.spanContext().traceId,
    spanId: span.spanContext().spanId,
    parentSpanId: span.parentSpanContext?.spanId,
    name: span.name,
    status: span.status,
    startTimeUnixNano: nanoseconds(span.startTime),
    endTimeUnixNano: nanoseconds(span.endTime),
    attributes: Object.entries(span.attributes).map(([key, value]) => ({ key, value: typed(value) })),
  };
}

for (const [name, answer, replies, calls, outcome] of [
  ["approved", approve, [], [["refund", ORDER, "ok"]], "succeeded"],
  ["rejected", reject, [], [["refund", ORDER, "rejected"]], null],
  ["edited", edit(LESS), [[call("c2", "refund", LESS)]], [["refund", LESS, "ok"]], "succeeded"],
]) {
  test(`traced and ${name}, it is one run with nothing counted twice`, async () => {
    const exporter = new InMemorySpanExporter();
    const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("test");
    const model = scripted([call("c0", "look", {})], [call("c1", "refund", ORDER)], ...replies, DONE);
    const { watched, start } = agent(generateText, model, { wait: false });
    const traced = (run) => ({
      telemetry: { integrations: new OpenTelemetry({ tracer, enrichSpan: () => run.spanAttributes }) },
    });
    await assert.rejects(start(traced), Suspended);
    await watched.decide(answer);
    await start(traced);
    const response = await fetch(`${process.env.FOLDLINE_URL}/v1/traces`, {
      method: "POST",
      headers: { Authorization: `Bearer ${process.env.FOLDLINE_KEY}`, "Content-Type": "application/json" },
      body: JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: exporter.getFinishedSpans().map(asOtlp) }] }] }),
    });
    assert.equal(response.status, 200);
    assert.ok((await watched.events("model.responded")).some(({ data }) => data.span));
    const expected = { status: "completed", calls: [["look", {}, "ok"], ...calls], outcomes: [outcome], findings: [] };
    assert.deepEqual(await watched.summary(), expected);
    const tokens = [10, 2].map((each) => each * (3 + replies.length));
    assert.deepEqual(await watched.conversation(), { said: ["user: It broke.", "assistant: Done."], tokens });
  });
}

test("the example", async () => {
  const [watched, store, model] = [new Watched(), new Map(), scripted([call("c1", "refund", ORDER)], DONE)];
  await assert.rejects(support(model, watched.id, "It broke.", store), Suspended);
  await watched.decide(approve);
  assert.equal(await support(model, watched.id, "It broke.", store), "Done.");
  assert.match(model.prompts[1], /Refunded 120 on A-4417/);
});
