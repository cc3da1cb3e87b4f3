"""Runtimes, page sockets and an inbox, each of which tells when news reached it.

They share the machine with the server, so they do as little as they can: an ordinary HTTP or WebSocket client takes
longer over a hundred messages than the server does.
"""

import asyncio
import json
import re
import time
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from tests.support.browser import FLAGS, find_chromium

POLL_SECONDS = 20  # As in the client library.
# A message posted from an animation frame arrives once that frame has been laid out and painted.
_NOTE_NEW_CARDS = """() => new MutationObserver(() => requestAnimationFrame(() => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => window.drawn(Date.now() / 1000);
    port2.postMessage(null);
})).observe(document.getElementById("cards"), { childList: true })"""


class Caller:
    """One kept connection to the API."""

    def __init__(self, key, reader, writer):
        self.key, self.reader, self.writer = key, reader, writer

    @classmethod
    @asynccontextmanager
    async def connect(cls, server, name):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        try:
            yield cls(server.site.keys[name], reader, writer)
        finally:
            writer.close()

    async def call(self, route, body=None):
        method, content = ("GET", "") if body is None else ("POST", json.dumps(body))
        headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {self.key}\r\nContent-Length: {len(content)}"
        self.writer.write(f"{method} /api/v1/{route} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode())
        head = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), answer
        return json.loads(answer)


async def wait_for_yes(server, approval):
    """When the runtime had the whole answer."""
    route = f"runs/{approval['run']}/approvals/{approval['id']}?wait={POLL_SECONDS}"
    async with Caller.connect(server, "runtime") as runtime:
        while (status := (await runtime.call(route))["status"]) == "pending":
            pass
        assert status == "approved"
        return time.time()


class PageSocket(asyncio.Protocol):
    """Puts the time into `heard` whenever it is told that the approvals have changed."""

    def __init__(self, server, heard, route):
        self.server, self.heard = server, heard
        self.protocol = ClientProtocol(parse_uri(f"{server.ws_url}/ws/p/default/{route}"), origin=server.url)

    def connection_made(self, transport):
        self.transport, handshake = transport, self.protocol.connect()
        session = self.server.site.sessions["approver"]
        handshake.headers["Cookie"] = f"foldline_session={session}; foldline_csrf={'a' * 32}"
        self.protocol.send_request(handshake)
        transport.writelines(self.protocol.data_to_send())

    def data_received(self, data):
        self.protocol.receive_data(data)
        for event in self.protocol.events_received():
            if b"approvals" in getattr(event, "data", b""):
                self.heard.put_nowait(time.time())
        for pong in self.protocol.data_to_send():
            self.transport.write(pong)


@asynccontextmanager
async def page_sockets(server, count, route=""):
    """A function that gives the time at which the last of them heard of the next change."""
    loop, heard = asyncio.get_running_loop(), [asyncio.Queue() for _ in range(count)]
    opened = [
        await loop.create_connection(lambda queue=queue: PageSocket(server, queue, route), "127.0.0.1", server.port)
        for queue in heard
    ]

    async def all_have_heard(since):
        return max([await next_after(queue, since) for queue in heard])

    try:
        yield all_have_heard
    finally:
        for transport, _ in opened:
            transport.close()


async def next_after(times, since):
    while (moment := await times.get()) < since:
        pass
    return moment


@asynccontextmanager
async def open_inbox(server):
    """The page, and a queue of the times at which it had drawn a new card."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        page, drawn = await browser.new_page(viewport={"width": 1440, "height": 900}), asyncio.Queue()
        cookie = {"name": "foldline_session", "value": server.site.sessions["approver"], "url": server.url}
        await page.context.add_cookies([cookie])
        await page.expose_function("drawn", lambda moment: drawn.put_nowait(moment))
        await page.goto(f"{server.url}/p/default/approvals/")
        await page.wait_for_selector("#connection[data-state=live]", state="attached")
        await page.evaluate(_NOTE_NEW_CARDS)
        yield page, drawn
        await browser.close()
