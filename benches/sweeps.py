#!/usr/bin/env python3
"""Each command on a sweep of 100 and of 100,000 members, and accepting a million: benches/sweeps.py BIN_DIR.

Meanwhile another client asks for one task's status, again and again.
"""

from pathlib import Path

from harness import Instance, Steps, measure, ms, print_table, scratch

MILLION = 1_000_000


def million(bg: Instance) -> Steps:
    paths = "".join(f"data/part-{n // 1000}/sample-{n}.wav\n" for n in range(MILLION))
    yield None
    sweep = bg.call("sweep", "--param", f"n=1..{MILLION}", "true", "{n}")
    yield "`sweep --param`"
    bg.call("stop", sweep)
    yield "`stop`"
    sweep = bg.call("sweep", "-c", "true {} {.}.flac", stdin=paths)
    yield "`sweep -c`, with paths on standard input"
    bg.call("stop", sweep)
    yield None


def commands(bg: Instance, members: int) -> Steps:
    """Each member prints a line of JSON, and one in ten fails."""
    line = """echo '{"loss": 0.{n}}'; (({n} % 10))"""
    sweep = bg.call("sweep", "-j", "4", "--param", f"n=1..{members}", "-c", line)
    bg.call("wait", sweep, check=False)
    yield "running them, four at a time"
    for command in ["status", "results", "log", "list --sweep", "rerun"]:
        output = bg.call(*command.split(), sweep)
        yield f"`{command}`"
    bg.call("stop", output)
    yield None
    bg.call("clear", "--group", "default")
    yield "`clear`"


def main() -> None:
    with scratch() as bg:
        rows = [[name, ms(took), ms(held_up)] for name, (took, held_up) in measure(bg, million(bg)).items()]
        print_table(["A million members", "Time", "Another client's longest wait"], rows)
        status = Path(f"/proc/{bg.json('daemon', 'status')['pid']}/status").read_text()
        print("The daemon's peak memory:", status.split("VmHWM:")[1].splitlines()[0].strip())
    results = []
    for members in (100, 100_000):
        with scratch() as bg:
            results.append(measure(bg, commands(bg, members)))
    rows = [[name, ms(results[0][name][0]), ms(took), ms(held_up)] for name, (took, held_up) in results[1].items()]
    print_table(["Step", "100 members", "100,000 members", "Another client's longest wait"], rows)


if __name__ == "__main__":
    main()
