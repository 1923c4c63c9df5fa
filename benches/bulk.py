#!/usr/bin/env python3
"""Each command that takes many tasks, at a usual size and at ten times that: benches/bulk.py BIN_DIR.

Meanwhile another client asks for one task's status, again and again.
"""

from harness import Instance, Steps, measure, ms, print_table, scratch


def batch(bg: Instance, count: int, line: str, *options: str) -> list[str]:
    return bg.call("run", "--batch", *options, stdin=f"{line}\n" * count).split()


def queued(bg: Instance, count: int) -> Steps:
    bg.call("group", "set", "held", "--slots", "2")
    bg.call("group", "pause", "held")
    yield None
    ids = batch(bg, count, "true", "--group", "held")
    yield "`run --batch`"
    bg.call("list", "--all")
    yield "`list --all`"
    bg.call("pause", *ids)
    bg.call("resume", *ids)
    yield "`pause` and `resume`, queued"
    bg.call("stop", "--group", "held")
    yield "`stop`, queued"
    bg.call("wait", *ids, check=False)
    yield "`wait`, ended"
    bg.call("rerun", "--group", "held")
    yield "`rerun`"
    bg.call("group", "resume", "held")
    bg.call("wait", "--group", "held")
    yield "running them, two at a time"
    bg.call("wakes")
    yield "`wakes`"
    bg.call("clear", "--group", "held")
    yield "`clear`"


def wide(bg: Instance, count: int) -> Steps:
    first = bg.call("run", "--delay", "1h", "true")
    yield None
    ids = batch(bg, count, "true", "--after", first)
    bg.call("run", *(f"--after={task}" for task in ids), "true")
    yield "`--after`: all after one, and one after all"
    bg.call("stop", first)
    bg.call("wait", "--group", "default", check=False)
    yield "skipping those"
    bg.call("rerun", "--group", "default")
    bg.call("stop", "--all")
    yield "`rerun` and `stop` of those"


def deep(bg: Instance, count: int) -> Steps:
    first = last = bg.call("run", "--delay", "1h", "true")
    yield None
    for _ in range(count):
        last = bg.call("run", "--after", last, "true")
    yield "`--after`: a chain, one call each"
    bg.call("stop", first)
    bg.call("wait", last, check=False)
    yield "skipping the chain"
    bg.call("rerun", "--group", "default")
    yield "`rerun` of the chain"
    bg.call("stop", "--all")
    yield "`stop` of the chain"


def running(bg: Instance, count: int) -> Steps:
    yield None
    ids = batch(bg, count, "echo up; exec sleep 9999")
    bg.call("wait", ids[-1], "--for", "up")
    yield "starting them all at once"
    bg.call("list")
    yield "`list`, running"
    bg.call("pause", *ids)
    bg.call("resume", *ids)
    yield "`pause` and `resume`, running"
    bg.call("daemon", "stop")
    bg.call("daemon", "status")
    yield "a new daemon adopts them"
    bg.call("stop", "--all")
    yield "`stop`, running"


def main() -> None:
    rows = []
    for scenario, usual in [(queued, 2000), (wide, 2000), (deep, 500), (running, 200)]:
        results = []
        for count in (usual, 10 * usual):
            with scratch() as bg:
                results.append(measure(bg, scenario(bg, count)))
        for name, (much, held_up) in results[1].items():
            little = results[0][name][0]
            rows.append([name, f"{10 * usual:,}", f"{much:.2f} s", f"{much / little:.1f}", ms(held_up)])
    print_table(["Step", "Tasks", "Time", "Times that of a tenth", "Another client's longest wait"], rows)


if __name__ == "__main__":
    main()
