#!/usr/bin/env python3
"""Every command on a small store and on a large one: benches/scale.py BIN_DIR.

The large one has 1,000,000 finished tasks, 100,000 queued ones and a log of 10 GB; the small one
has 25, one and 1 KB. SCALE=0.1 shrinks the large one. With a second argument, that benchmark is
then run on the large store.
"""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Instance, medians, ms, now, print_table, scratch

SCALE = float(os.environ.get("SCALE", "1"))
Measure = Callable[[Instance], float]


def add_finished(bg: Instance, count: int) -> None:
    """Copies a real task's row, events, unread wake and HUD entry: running them all would take a quarter of an hour."""
    bg.call("wait", bg.call("run", "--name", "old", "true"))
    bg.call("daemon", "stop")
    with sqlite3.connect(bg.home / "bgctl.db") as db:
        for table, key, copies in [
            ("tasks", "id", count),
            ("events", "seq", count // 2),
            ("wakes", "id", count),
            ("hud", "seq", 25),
        ]:
            columns = ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] != key)
            db.execute(f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {copies}),
                first AS MATERIALIZED (SELECT {columns} FROM {table})
                INSERT INTO {table} ({columns}) SELECT {columns} FROM n, first""")
        db.execute("UPDATE tallies SET count = count + ?", [count])
    db.close()


def fill(bg: Instance, finished: int, log_bytes: int) -> None:
    add_finished(bg, finished)
    bg.call(
        "wait",
        bg.call("run", "--name", "log", "-c", f"yes 'a line of output, forty bytes in length' | head -c {log_bytes}"),
    )
    bg.call("run", "--name", "cat", "--stdin", "--log-max", "1K", "cat")
    bg.call("group", "pause", "queue")
    os.sync()


def after(making: list[str], *verb: str) -> Measure:
    def measure(bg: Instance) -> float:
        task = bg.call("run", "--inbox", "made", *making)
        bg.call("status" if "sleep" in making else "wait", task)
        return bg.time(*verb, *([] if verb[0] == "wakes" else [task]))

    return measure


def command(*arguments: str) -> tuple[str, Measure]:
    return " ".join(arguments), lambda bg: bg.time(*arguments)


def start_up(bg: Instance) -> float:
    bg.call("daemon", "stop")
    return bg.time("daemon", "status")


def pause_and_resume(bg: Instance) -> float:
    return bg.time("pause", "cat") + bg.time("resume", "cat")


def recent_events(bg: Instance) -> float:
    with sqlite3.connect(bg.home / "bgctl.db") as db:
        last = db.execute("SELECT max(seq) FROM events").fetchone()[0]
    db.close()
    return bg.time("events", "--since", str(last - 10))


def daemon_memory(bg: Instance) -> float:
    status = Path(f"/proc/{bg.json('daemon', 'status')['pid']}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


EVERYDAY = [command("run", "true"), command("status", "1"), command("list")]
MEASURES: list[tuple[str, Measure]] = [
    *EVERYDAY,
    command("status", "old"),
    command("list", "--state", "running"),
    command("log", "log", "-n", "10"),
    command("wait", "log"),
    command("wait", "log", "--for", "forty"),
    command("send", "cat", "text"),
    ("pause, resume", pause_and_resume),
    command("set", "cat", "--priority", "1"),
    ("stop", after(["sleep", "999"], "stop")),
    ("rerun", after(["true"], "rerun")),
    ("clear TASK", after(["true"], "clear")),
    ("wakes", after(["true"], "wakes", "--inbox", "made")),
    command("ack", "1"),
    ("events --since", recent_events),
    command("hud"),
    command("group", "list"),
    command("channel", "list"),
    command("schedule", "list"),
    command("doctor"),
    ("daemon start-up", start_up),
]


def compare(small: Instance, large: Instance, measures: list[tuple[str, Measure]], note: str = "") -> list[list[str]]:
    rows = []
    for name, measure in measures:
        little, much = medians(partial(measure, small), partial(measure, large), rounds=21)
        rows.append([f"`{name}`{note}", ms(little), ms(much), f"{much / little:.2f}"])
    little, much = daemon_memory(small), daemon_memory(large)
    return [*rows, [f"daemon's own memory{note}", f"{little:.1f} MiB", f"{much:.1f} MiB", f"{much / little:.2f}"]]


def main() -> None:
    with scratch() as small, scratch() as large:
        fill(small, 25, 1000)
        fill(large, int(1e6 * SCALE), int(1e10 * SCALE))
        rows = compare(small, large, MEASURES)
        for other in sys.argv[2:]:
            subprocess.run([other, sys.argv[1], str(large.home)], check=True)
        began = now()
        large.call("run", "--group", "queue", "--batch", stdin="true\n" * int(1e5 * SCALE))
        print(f"Queueing the batch took {now() - began:.2f} s.")
        rows += compare(small, large, [*EVERYDAY, ("daemon start-up", start_up)], ", long queue")
    print_table(["Command", "Small", "Large", "Ratio"], rows)


if __name__ == "__main__":
    main()
