/** The OpenAI Agents SDK: answers a run's `interruptions` through its state. Read against @openai/agents 0.20.0. */
import { AsyncLocalStorage } from "node:async_hooks";
import { ConfigurationError, describe } from "../errors.js";
import { randomHex } from "../hashes.js";
import { parse } from "../json.js";
import { argsOf, Desk, NOT_RUN, UNKNOWN } from "./desk.js";
// What the SDK gives the model, and its listeners, in place of a tool's error.
const FAILURE = /^(An error occurred while running the tool|Tool '.*' timed out after \d+ms|aborted$)/;
// Runners, agents and models are shared between runs, so what listens to them looks up whose run it is.
const current = new AsyncLocalStorage();
const watched = new WeakSet();
/** Stands in for `runner.run`. It records the run, and gets each call with `needsApproval` decided. */
export async function runAgent(run, runner, agent, input, { save, ...options } = {}) {
    if (options.stream)
        throw new ConfigurationError("`runAgent` does not stream.");
    const desk = new Desk(run, save, UNKNOWN);
    const recording = new Recording(desk);
    const theirFilter = options.callModelInputFilter ?? runner.config.callModelInputFilter;
    const callModelInputFilter = async (args) => {
        await recording.beforeModel(args.agent, runner);
        return theirFilter ? theirFilter(args) : args.modelData;
    };
    watchRunner(runner);
    if (typeof input === "string")
        desk.userSaid(input);
    else if (Array.isArray(input))
        recordTurn(desk, input);
    for (;;) {
        if (typeof input !== "string" && !Array.isArray(input)) {
            await save?.(input.toString());
            await answer(desk, (recording.state = input));
        }
        const next = input;
        const result = await recording.during(() => runner.run(agent, next, { ...options, callModelInputFilter }));
        if (!result.interruptions.length)
            return result;
        input = result.state;
    }
}
async function answer(desk, state) {
    const items = new Map(state.getInterruptions().map((item) => [callOf(item, state.history), item]));
    for (const call of nestedCalls(state))
        desk.resume(call);
    await desk.ask([...items.keys()]);
    for (const [call, item] of items) {
        watchAgent(item.agent); // An agent that runs as a tool has a runner of its own.
        const verdict = await desk.settle(call).catch((error) => {
            desk.release([...items.keys()].map(({ id }) => id), NOT_RUN);
            throw error;
        });
        if (verdict.runs)
            state.approve(item);
        else
            state.reject(item, { message: verdict.reason });
    }
}
class Recording {
    desk;
    state;
    #model = { name: "", callId: "", actor: "" };
    /** Results that read like an error, or are empty. How the run goes on tells whether the call failed, or only paused. */
    #doubtful = new Map();
    constructor(desk) {
        this.desk = desk;
    }
    async during(work) {
        try {
            const result = await current.run(this, work);
            for (const call of nestedCalls(result.state))
                this.#doubtful.delete(call.id);
            return result;
        }
        catch (error) {
            for (const [id, text] of this.#doubtful)
                if (text && describe(error).includes(text))
                    this.desk.failed(id, text);
            throw error;
        }
        finally {
            this.#acceptResults();
        }
    }
    async beforeModel(agent, runner) {
        this.#acceptResults();
        await this.desk.obey();
        const model = agent.model || runner.config.model;
        if (typeof model === "object")
            watchModel(model);
        const name = typeof model === "object" ? model.constructor.name : model || "default";
        this.#model = { name, callId: randomHex(8), actor: agent.name };
        this.desk.modelAsked(name, this.#model.callId, agent.name);
    }
    async afterModel({ output, usage, responseId }) {
        const { name, callId, actor } = this.#model;
        const parts = output.flatMap((item) => (item.type === "message" && item.role === "assistant" ? item.content : []));
        const total = (details = [], key) => details.reduce((sum, each) => sum + (each[key] ?? 0), 0);
        this.desk.modelAnswered(name, parts.map((part) => (part.type === "output_text" ? part.text : "")).join(""), {
            callId,
            actor,
            responseId,
            inputTokens: usage.inputTokens,
            outputTokens: usage.outputTokens,
            cacheReadTokens: total(usage.inputTokensDetails, "cached_tokens"),
            reasoningTokens: total(usage.outputTokensDetails, "reasoning_tokens"),
        });
        if (output.some(({ type }) => type?.endsWith("_call")))
            await this.desk.obey();
    }
    toolEnded(item, text) {
        const id = idOf(item);
        const wasStopped = this.state?._toolInputGuardrailResults.some(({ output: { behavior } }) => behavior.type === "rejectContent" && behavior.message === text);
        if (wasStopped)
            this.desk.end(id, { ok: false, rejected: true, error: text });
        else if (item.type !== "function_call")
            this.desk.end(id, { ...UNKNOWN, result: valueIn(text) });
        else if (FAILURE.test(text))
            this.desk.failed(id, text);
        else if (/^(\w*Error\b|$)/.test(text))
            this.#doubtful.set(id, text);
        else
            this.desk.succeeded(id, valueIn(text));
    }
    #acceptResults() {
        for (const [id, text] of this.#doubtful)
            this.desk.succeeded(id, text);
        this.#doubtful.clear();
    }
}
function once(target, watch) {
    if (!watched.has(target))
        watch();
    watched.add(target);
}
function watchRunner(runner) {
    once(runner, () => {
        runner.on("agent_start", (_, agent) => watchAgent(agent));
        runner.on("agent_handoff", (_, __, agent) => watchAgent(agent));
    });
    const provider = runner.config.modelProvider;
    once(provider, () => {
        const getModel = provider.getModel.bind(provider);
        provider.getModel = async (name) => watchModel(await getModel(name));
    });
}
function watchAgent(agent) {
    once(agent, () => {
        agent.on("agent_tool_start", (_, tool, { toolCall }) => current.getStore()?.desk.begin(describeCall(toolCall, tool.name, agent)));
        agent.on("agent_tool_end", (_, __, text, { toolCall }) => current.getStore()?.toolEnded(toolCall, text));
    });
}
/** The SDK has no hook for a model's reply, so this wraps the model. Outside `runAgent` it changes nothing. */
function watchModel(model) {
    once(model, () => {
        const getResponse = model.getResponse.bind(model);
        model.getResponse = async (request) => {
            const response = await getResponse(request);
            await current.getStore()?.afterModel(response);
            return response;
        };
    });
    return model;
}
function recordTurn(desk, input) {
    const turn = input.slice(input.findLastIndex((item) => !("role" in item) || item.role !== "user") + 1);
    for (const item of turn)
        if ("content" in item)
            desk.userSaid(item.content);
}
/** The calls of agents that run as tools, and that are waiting for an approval of their own. */
function nestedCalls(state) {
    return state._generatedItems
        .map(({ rawItem }) => rawItem)
        .filter((item) => item.type === "function_call")
        .map((item) => describeCall(item, item.name))
        .filter(({ tool, id }) => state.hasPendingAgentToolRun(tool, id));
}
function callOf({ rawItem, name, agent }, history) {
    const call = describeCall(rawItem, name ?? rawItem.type, agent);
    const results = history.filter((item) => item.type === "function_call_result" && item.callId === call.id);
    return { ...call, nth: results.length };
}
function describeCall(item, name, agent) {
    const common = { id: idOf(item), actor: agent?.name };
    if (item.type === "function_call") {
        const { namespace } = item;
        const tool = namespace ? `${namespace}.${item.name}` : item.name;
        return { ...common, tool, namespace, args: argsOf(item.arguments, true) };
    }
    if (item.type === "hosted_tool_call") {
        const { server_label: namespace, name: bare = name, arguments: args = item.arguments } = item.providerData ?? {};
        return { ...common, tool: namespace ? `${namespace}.${bare}` : bare, namespace, args: argsOf(args, true) };
    }
    return {
        ...common,
        tool: name,
        args: argsOf("action" in item ? item.action : "operation" in item && item.operation),
    };
}
function idOf(item) {
    return String(("callId" in item && item.callId) || item.id);
}
/** The SDK reports an object as JSON text, in which a path's mask would find nothing. */
function valueIn(text) {
    try {
        return /^[[{]/.test(text) ? parse(text) : text;
    }
    catch {
        return text;
    }
}
