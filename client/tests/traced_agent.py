"""Answers one ticket under a real instrumentation and the gate: `FRAMEWORK RUN MODE [crash]`.

It prints what the framework itself counted. With `crash`, it dies once its request is waiting.
A framework's name may end in a variant: `langgraph:breakpoint`, `pydantic_ai:delegate`, `openai_agents:MODEL_PORT`.
"""

import json
import os
import sys
import threading
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from foldline_client import NotApproved, Run

from .console import eventually

framework, run_id, mode, *crash = sys.argv[1:]
framework, _, variant = framework.partition(":")
is_inside = mode not in ("full", "gate_only")  # Whether the gate runs inside the tool.
ran, tokens = [], []
provider = TracerProvider()
headers = {"Authorization": f"Bearer {os.environ['FOLDLINE_KEY']}"}
provider.add_span_processor(
    BatchSpanProcessor(OTLPSpanExporter(f"{os.environ['FOLDLINE_URL']}/v1/traces", headers=headers))
)


def lookup(order: str) -> str:
    """Look an order up."""
    ran.append(["lookup", {"order": order}])
    return "paid"


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    ran.append(["refund", {"order": order, "amount": amount}])
    return "refunded"


def next_call(turn):
    """The scripted model's call at a turn, under an id that no other start uses."""
    tokens.append(100 + turn)
    calls = [("lookup", {"order": "A"}), ("refund", {"order": "A", "amount": 120})]
    return (*calls[turn], f"c{turn}-{os.getpid()}") if turn < len(calls) else None


def gated(run):
    """`refund` behind the client's own gate, which then runs inside the tool's span."""
    guarded = run.gate(refund, name="pay" if mode == "renamed" else "refund")

    def tool(order: str, amount: int) -> str:
        """Refund an order."""
        try:
            if mode == "asks":
                return refund(**run.ask("refund", {"order": order, "amount": amount}).args)
            return guarded(order, amount * 100 if mode == "cents" else amount)
        except NotApproved as error:
            return str(error)

    tool.__name__ = "refund"
    return tool


def pydantic_ai(run):
    from pydantic_ai import Agent, InstrumentationSettings, Tool
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    from foldline_client.adapters.pydantic_ai import Foldline

    def reply(messages, info):
        call = next_call(sum(isinstance(message, ModelResponse) for message in messages))
        usage = RequestUsage(input_tokens=tokens[-1], output_tokens=1)
        part = ToolCallPart(*call) if call else TextPart("Done.")
        return ModelResponse([part], usage=usage, provider_response_id=f"r{len(tokens)}-{os.getpid()}")

    def short_reply(messages, info):
        tokens.append(7)
        return ModelResponse([TextPart("Yes.")], usage=RequestUsage(input_tokens=7))

    async def ask_clerk(order: str) -> str:
        await Agent(FunctionModel(short_reply), name="clerk").run("Is it paid?")
        return lookup(order)

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))  # Not the global provider.
    tool = gated(run) if is_inside else Tool(refund, requires_approval=True)
    ours = [] if is_inside else [Foldline(run, gate_only=mode == "gate_only")]
    tools = [Tool(ask_clerk, name="lookup") if variant else lookup, tool]
    Agent(FunctionModel(reply), name="support", tools=tools).run_sync("Refund A.", capabilities=ours)


def langgraph(run):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.checkpoint.memory import InMemorySaver
    from openinference.instrumentation.langchain import LangChainInstrumentor

    from foldline_client.adapters.langgraph import invoke

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **kwargs):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            call = next_call(sum(message.type == "ai" for message in messages))
            usage = {"input_tokens": tokens[-1], "output_tokens": 1, "total_tokens": tokens[-1] + 1}
            calls = [dict(zip(("name", "args", "id"), call, strict=True))] if call else []
            reply = AIMessage("" if call else "Done.", tool_calls=calls, usage_metadata=usage)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    trace.set_tracer_provider(provider)
    LangChainInstrumentor().instrument()
    question = {"messages": [{"role": "user", "content": "Refund A."}]}
    if is_inside:
        create_agent(Scripted(), [lookup, gated(run)]).invoke(question)
    else:
        pause = {"interrupt_before": ["tools"], "interrupt_after": ["tools"]} if variant else {}
        review = [] if variant else [HumanInTheLoopMiddleware({"refund": True})]
        agent = create_agent(Scripted(), [lookup, refund], middleware=review, checkpointer=InMemorySaver(), **pause)
        invoke(run, agent, question, gate_only=mode == "gate_only")


def openai_agents(run):
    """`refund` belongs to an agent that is another's tool."""
    from agents import Agent, OpenAIChatCompletionsModel, function_tool
    from openai import AsyncOpenAI
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    from foldline_client.adapters.openai_agents import run_agent_sync

    OpenAIInstrumentor().instrument(tracer_provider=provider)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=f"http://127.0.0.1:{variant}", api_key="none"))
    billing = Agent("billing", model=model, tools=[function_tool(refund, needs_approval=True)])
    front = Agent("front", model=model, tools=[billing.as_tool("ask", "Ask billing.")])
    result = run_agent_sync(run, front, "Refund A.", gate_only=mode == "gate_only")
    tokens.append(result.context_wrapper.usage.input_tokens)


def report():
    provider.force_flush()
    print(json.dumps({"ran": ran, "tokens": sum(tokens)}), flush=True)


def die_when_told():
    eventually(Path("die").exists)
    report()
    os._exit(9)


if crash:
    threading.Thread(target=die_when_told, daemon=True).start()
with Run(run_id) as run:
    {"pydantic_ai": pydantic_ai, "langgraph": langgraph, "openai_agents": openai_agents}[framework](run)
report()
