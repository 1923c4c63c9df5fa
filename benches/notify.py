#!/usr/bin/env python3
"""How soon a webhook hears of a task's end, and what a backlog of notifications costs other commands."""

import statistics
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from multiprocessing.queues import Queue

from harness import Instance, medians, ms, now, print_table, scratch

BACKLOG = 1000
DRAINS = 3

# The server has a process of its own, so that it does not compete with the timing for Python's lock.
FORK = get_context("fork")
is_up = FORK.Event()
taken = FORK.Value("i", 0)
arrivals: "Queue[float]" = FORK.Queue()


class Webhook(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/latency":
            arrivals.put(now())
        elif is_up.is_set():
            taken.value += 1
        else:
            self.wfile.write(b"HTTP/1.1 503 Down\r\nRetry-After: 3600\r\nContent-Length: 0\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


def end_to_webhook(bgctl: Instance) -> float:
    gate = bgctl.fifo()
    bgctl.call("run", "--no-notify-exit", "--post-to", "latency", "cat", gate)
    with open(gate, "w"):
        time.sleep(0.05)
        began = now()
    return arrivals.get(timeout=60) - began


def sample(bgctl: Instance) -> tuple[float, float]:
    return bgctl.time("list"), bgctl.time("run", "--no-notify-exit", "--post-to", "none", "true")


def drain(bgctl: Instance) -> tuple[float, list[tuple[float, float]], list[tuple[float, float]]]:
    """How long a backlog takes, and the times of commands while it drains and right after."""
    is_up.clear()
    taken.value = 0
    bgctl.call("run", "--batch", "--no-notify-exit", "-g", "bulk", "--post-to", "backlog", stdin="true\n" * BACKLOG)
    bgctl.call("wait", "--group", "bulk")
    is_up.set()
    bgctl.call("channel", "test", "backlog")
    began, busy = now(), []
    while taken.value <= BACKLOG:
        busy.append(sample(bgctl))
    return now() - began, busy, [sample(bgctl) for _ in busy]


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
    FORK.Process(target=server.serve_forever, daemon=True).start()
    with scratch() as bgctl:
        bgctl.env["no_proxy"] = "127.0.0.1"
        url = f"http://127.0.0.1:{server.server_port}"
        tables = (f'[channels.{name}]\ntype = "webhook"\nurl = "{url}/{name}"\n' for name in ("latency", "backlog"))
        (bgctl.home / "config.toml").write_text("".join(tables))
        bgctl.call("group", "set", "bulk", "--slots", "4")
        webhook, wake = medians(lambda: end_to_webhook(bgctl), bgctl.exit_wake)
        drains = [drain(bgctl) for _ in range(DRAINS)]
    rows = [("task end to webhook received", ms(webhook), f"exit wake: {ms(wake)}", f"{webhook / wake:.2f}")]
    for column, command in enumerate(["list", "run"]):
        busy = statistics.median(times[column] for _, during, _ in drains for times in during)
        idle = statistics.median(times[column] for _, _, after in drains for times in after)
        rows.append((f"`{command}` while {BACKLOG:,} drain", ms(busy), f"idle: {ms(idle)}", f"{busy / idle:.2f}"))
    each = statistics.median(seconds for seconds, _, _ in drains) / BACKLOG
    rows.append(("one message of that backlog", ms(each), f"exit wake: {ms(wake)}", f"{each / wake:.2f}"))
    print_table(["Notifications", "Median", "Against", "Ratio"], rows)


if __name__ == "__main__":
    main()
