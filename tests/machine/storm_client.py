"""The inside of the storm: submits tasks, reads wakes and kills things, until it is done or crashed.

All that it learns is appended to files in the home folder, which outlive a crash of the container.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

JOBS = ["exit 0", "exit 0", "exit 3", "echo needle; sleep 0.05", "seq 20000", "sleep 0.2 &", "sleep 999"]
BACKLOG = 80


def submit(chance: random.Random) -> None:
    job = chance.choice(JOBS)
    options = ["--post-to", "log", "--backend", chance.choice(["systemd", "process"])]
    options += chance.choice([[], ["--group", "four"], ["--notify-pattern", "needle"], ["--delay", "100ms"]])
    options += ["--timeout", "100ms"] if job == "sleep 999" else []
    lines = f"echo $BGCTL_TASK_ID >>starts; {job}\n" * chance.choice([1, 1, 1, 10])
    if chance.random() < 0.03:
        options = ["--post-to", "log", "--backend", chance.choice(["systemd", "process"]), "--group", "four"]
        lines = "echo $BGCTL_TASK_ID >>starts; exit 0\n" * BACKLOG
    with open("ids", "a") as ids:
        subprocess.run(["bgctl", "run", *options, "--batch"], input=lines, text=True, stdout=ids, check=False)


def read_wakes() -> None:
    while True:
        with open("wakes", "a") as wakes:
            subprocess.run(["bgctl", "wakes", "--wait", "--json"], stdout=wakes, check=False)
        time.sleep(0.05)


def disturb(chance: random.Random) -> None:
    while True:
        time.sleep(chance.uniform(0.02, 0.3))
        victim = chance.choice(["bgctld", "bgctld", "bgctl-keeper", "bgctl-keeper", "bgctl", "reload"])
        if victim == "reload":
            subprocess.run(["systemctl", "--user", chance.choice(["daemon-reload", "daemon-reexec"])], check=False)
            continue
        # Only this storm's processes run as this user in this container.
        pids = subprocess.run(
            ["pgrep", "-xu", str(os.getuid()), victim], capture_output=True, check=False
        ).stdout.split()
        with suppress(IndexError, ProcessLookupError):
            os.kill(int(chance.choice(pids)), signal.SIGKILL)


def main() -> None:
    seed, count = json.loads(sys.argv[1])
    threading.Thread(target=read_wakes, daemon=True).start()
    threading.Thread(target=disturb, args=[random.Random(-seed)], daemon=True).start()
    chance = random.Random(seed)
    while Path("ids").read_text().count("\n") < count:
        submit(chance)


if __name__ == "__main__":
    main()
