#!/usr/bin/env python3
"""Time `backstory proxy` against direct calls to the same local server, and fill it with streams.

Exits 1 if a reply is changed on the way, or if the usage recorded is not what was served.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median, quantiles

import aiohttp
from aiohttp import web
from machine import Machine
from timing import leave_network

DELTA = b'data: {"type":"content_block_delta","delta":{"text":"a few words"}}\n\n'
END = b'data: {"type":"message_delta","usage":{"output_tokens":5}}\n\n'
DELTAS = 200
REQUEST_SIZES = {"2 kB": 2_000, "500 kB": 500_000}


def serve(listener: socket.socket, streams: int) -> None:
    """A stream that asks to be held goes on only once all of them are open."""
    all_open = asyncio.Barrier(streams)

    async def reply(request: web.Request) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        message = {"id": uuid.uuid4().hex, "model": "m", "usage": {"input_tokens": 10}}
        await response.write(b"data: %s\n\n" % json.dumps({"message": message}).encode())
        await (all_open.wait() if "hold" in request.query else asyncio.sleep(0.01))
        for _ in range(DELTAS):
            await response.write(DELTA)
        await response.write(END)
        return response

    app = web.Application()
    app.router.add_post("/v1/messages", reply)
    web.run_app(app, sock=listener, backlog=1024, print=None)


async def first_byte(client: aiohttp.ClientSession, url: str, size: int) -> float:
    """Milliseconds until the body begins."""
    body, began = b"x" * size, time.perf_counter()
    async with client.post(url, data=body) as response:
        received = await response.content.readany()
        waited = time.perf_counter() - began
        received += await response.content.read()
    if received.partition(b"\n\n")[2] != DELTA * DELTAS + END:
        raise SystemExit(f"{url} gave other bytes than were served.")
    return waited * 1000


async def measure(direct: str, proxied: str, calls: int, streams: int) -> None:
    print("| Request | Direct | Through the proxy | Added, median | Added, 95th percentile |")
    print("|---|--:|--:|--:|--:|")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        for name, size in REQUEST_SIZES.items():
            pairs = [
                (await first_byte(client, direct, size), await first_byte(client, proxied, size))
                for _ in range(calls)
            ]
            sides = list(zip(*pairs, strict=True))
            before, after = map(median, sides)
            tails = [quantiles(side, n=20)[-1] for side in sides]
            figures = before, after, after - before, tails[1] - tails[0]
            print(f"| {name} | {' | '.join(f'{ms:.2f} ms' for ms in figures)} |")
        began = time.perf_counter()
        await asyncio.gather(*(first_byte(client, f"{proxied}?hold", 2000) for _ in range(streams)))
        print(f"\n{streams} streams open at once all ended in {time.perf_counter() - began:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200, help="of each size, each way")
    parser.add_argument("--streams", type=int, default=100)
    args = parser.parse_args()
    leave_network()
    listener = socket.create_server(("127.0.0.1", 0))
    direct = f"http://127.0.0.1:{listener.getsockname()[1]}"
    multiprocessing.Process(target=serve, args=(listener, args.streams), daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="backstory-bench-") as folder:
        machine = Machine(Path(folder))
        machine.init_local(repo := machine.checkout("shop"))
        command = ["backstory", "proxy", "--port=0", f"--upstream=anthropic={direct}", "--json"]
        with subprocess.Popen(command, cwd=repo, env=machine.env, stdout=subprocess.PIPE) as proxy:
            try:
                proxied = json.loads(proxy.stdout.readline())["url"] + "/anthropic"
                urls = (f"{base}/v1/messages" for base in (direct, proxied))
                asyncio.run(measure(*urls, args.calls, args.streams))
            finally:
                proxy.terminate()
        total = machine.ask(repo, "usage")["total"]
    served = args.calls * len(REQUEST_SIZES) + args.streams
    print(f"Recorded {total['calls']} of {served} calls.")
    sys.exit((total["input"], total["output"]) != (10 * served, 5 * served))


if __name__ == "__main__":
    main()
