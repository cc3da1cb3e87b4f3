from collections.abc import Iterator

from langgraph.pregel import Pregel

from foldline_client import Run
from foldline_client.adapters.langgraph import stream


def reply(agent: Pregel, run_id: str, question: str) -> Iterator[str]:
    asked = {"messages": [{"role": "user", "content": question}]}
    with Run(run_id) as run:
        for message, metadata in stream(run, agent, asked, stream_mode="messages"):
            if metadata["langgraph_node"] == "model":
                yield message.text
