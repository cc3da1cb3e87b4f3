from collections.abc import AsyncIterator

from agents import Agent

from foldline_client import Run
from foldline_client.adapters.openai_agents import run_streamed


async def reply(agent: Agent, run_id: str, question: str) -> AsyncIterator[str]:
    async with Run(run_id) as run:
        result = run_streamed(run, agent, question)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta
        run.result = result.final_output
