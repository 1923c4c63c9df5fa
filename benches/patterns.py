#!/usr/bin/env python3
"""Output wakes beside the exit wake, and patterns beside grep: benches/patterns.py BIN_DIR."""

import statistics
import subprocess
import time

from harness import Instance, medians, ms, now, print_table, scratch

LOG_BYTES = 1 << 30
LINE = "2027-01-02T10:11:12Z INFO worker=%d GET /api/items?page=12 status=200 bytes=5120 took=3ms"
PATTERNS = [
    ("panicked", ["-i", "panicked"]),
    ("/(ERROR|FATAL) .*status=5[0-9]{2}/", ["(ERROR|FATAL) .*status=5[0-9]{2}"]),
]
LAST_LINE = "ERROR thread panicked status=503"


def match_wake(bg: Instance) -> float:
    gate = bg.fifo()
    bg.call("run", "--inbox", "bench", "--no-notify-exit", "--notify-pattern", "ready", "cat", gate)
    reader = bg.spawn("wakes", "--inbox", "bench", "--wait")
    with open(gate, "wb", buffering=0) as task_input:
        time.sleep(0.05)
        began = now()
        task_input.write(b"ready\n")
        reader.wait()
        return now() - began


def scan(bg: Instance, pattern: str, grep_arguments: list[str], colour: bool) -> list[list[str]]:
    """The log is written while no daemon runs, so the time to the wake is the time of the scan."""
    gate, line = bg.fifo(), LINE.replace("INFO", "\x1b[32mINFO\x1b[0m") if colour else LINE
    block = "".join(line % worker + "\n" for worker in range(1000))
    job = f'read <{gate}; yes "$BLOCK" | head -c {LOG_BYTES}; echo; echo {LAST_LINE}; echo >{gate}; read <{gate}'
    task = bg.call("run", "--env", f"BLOCK={block}", "--no-notify-exit", "--notify-pattern", pattern, "-c", job)
    log = bg.json("status", task)["log"]
    idle = medians(lambda: bg.time("status", task))[0]
    bg.call("daemon", "stop")
    with open(gate, "w") as go:
        go.write("\n")
    with open(gate) as done:
        done.read()
    subprocess.run(["sync"], check=True)
    began = now()
    subprocess.run(["grep", "-E", *grep_arguments, log], check=True, stdout=subprocess.PIPE, env={"LC_ALL": "C"})
    grep = now() - began
    bg.call("daemon", "status")
    began, reader, busy = now(), bg.spawn("wakes", "--wait"), []
    while reader.poll() is None:
        busy.append(bg.time("status", task))
        time.sleep(0.005)
    daemon = now() - began
    client = bg.time("log", task, "--grep", pattern)
    bg.call("stop", task)
    bg.call("clear", task)
    name = f"`{pattern.replace('|', chr(92) + '|')}`{', coloured log' if colour else ''}"
    return [
        [f"wake on {name}", ms(daemon), f"grep -E {ms(grep)}", f"{daemon / grep:.2f}"],
        [f"`log --grep` {name}", ms(client), f"grep -E {ms(grep)}", f"{client / grep:.2f}"],
        [
            "`status` during that scan",
            ms(statistics.median(busy)),
            f"idle {ms(idle)}",
            f"{statistics.median(busy) / idle:.2f}",
        ],
    ]


def main() -> None:
    with scratch() as bg:
        matched, exited = medians(lambda: match_wake(bg), bg.exit_wake)
        rows = [["first match to a waiting reader", ms(matched), f"exit wake {ms(exited)}", f"{matched / exited:.2f}"]]
        for pattern, grep_arguments in PATTERNS:
            rows += scan(bg, pattern, grep_arguments, colour=False)
        rows += scan(bg, *PATTERNS[0], colour=True)
    print_table(["Measure", "bgctl", "Beside", "Ratio of times"], rows)


if __name__ == "__main__":
    main()
