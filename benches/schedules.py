#!/usr/bin/env python3
"""`schedule add` and `schedule list` with 200 schedules against 2. It needs a systemd manager."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from harness import Instance, medians, ms, print_table, scratch

TIMINGS = [("--every", "100d"), ("--cron", "0 4 1 1 *")]


@contextmanager
def with_schedules(count: int) -> Iterator[Instance]:
    with scratch() as instance:
        try:
            for number in range(count):
                instance.call("schedule", "add", f"s{number}", *TIMINGS[number % 2], "run", "true")
                instance.call("wait", instance.call("schedule", "fire", f"s{number}"))
            yield instance
        finally:
            for schedule in instance.json("schedule", "list"):
                instance.call("schedule", "remove", schedule["name"])


def add(instance: Instance, timing: tuple[str, str]) -> float:
    seconds = instance.time("schedule", "add", "extra", *timing, "run", "true")
    instance.call("schedule", "remove", "extra")
    return seconds


def measure(count: int) -> list[float]:
    with with_schedules(count) as instance:
        adds = medians(*(partial(add, instance, timing) for timing in TIMINGS), rounds=15)
        return adds + medians(partial(instance.time, "schedule", "list"), rounds=101)


def main() -> None:
    # One after the other, since instances share the manager, whose own cost is part of the question.
    few, many = measure(2), measure(200)
    commands = [f"`schedule add {option}`" for option, _ in TIMINGS] + ["`schedule list`"]
    rows = [[name, ms(a), ms(b), f"{b / a:.2f}"] for name, a, b in zip(commands, few, many, strict=True)]
    print_table(["command", "2 schedules", "200 schedules", "ratio"], rows)


if __name__ == "__main__":
    main()
