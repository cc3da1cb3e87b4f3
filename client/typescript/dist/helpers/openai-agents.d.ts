/** The OpenAI Agents SDK: answers a run's `interruptions` through its state. Read against @openai/agents 0.20.0. */
import type { Agent, AgentInputItem, NonStreamRunOptions, Runner, RunResult, RunState } from "@openai/agents";
import { type AnyRun } from "./desk.js";
type AnyAgent = Agent<any, any>;
export type RunAgentOptions<Context, A extends AnyAgent> = NonStreamRunOptions<Context, A> & {
    /** Store this before each wait. To resume, pass `await RunState.fromString(agent, state)` as the input. */
    save?: (state: string) => unknown;
};
/** Stands in for `runner.run`. It records the run, and gets each call with `needsApproval` decided. */
export declare function runAgent<A extends AnyAgent, Context = undefined>(run: AnyRun, runner: Runner, agent: A, input: string | AgentInputItem[] | RunState<Context, A>, { save, ...options }?: RunAgentOptions<Context, A>): Promise<RunResult<Context, A>>;
export {};
