#!/usr/bin/env python3
"""What --on and --backend slurm cost, against bare ssh and sbatch.

    benches/away.py BIN_DIR

It needs root: it boots a test bed with sshd and Slurm on loopback, and measures in there.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Instance, medians, ms, now, print_table, scratch, time_program

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = "slurmctld,slurmd,slurm-client,munge,openssh-server,iproute2"
MASTER = ["-o", "ControlPath=~/.ssh/bench", "-o", "RequestTTY=no"]


def in_a_test_bed(programs: Path) -> None:
    def testbed(verb: str, user: str, *command: str) -> None:
        options = ["--name", f"bench-away-{os.getpid()}", "--suite", "trixie", "--with", PACKAGES]
        argv = ["tests/testbed", verb, *options, "--bind", str(programs), "--user", user, "--", *command]
        subprocess.run(argv, cwd=ROOT, check=True)

    try:
        testbed("up", "root")
        testbed("exec", "root", "tests/away/set-up", str(programs))
        testbed("exec", "alice", "python3", "-B", "benches/away.py", "/usr/local/bin", "--inside")
    finally:
        testbed("down", "root")


def remote_end(bgctl: Instance) -> float:
    """From the end of a remote task's input until a local `wait` has returned."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        gate = f"{folder}/gate"
        os.mkfifo(gate, 0o644)
        waiter = bgctl.spawn("wait", bgctl.call("run", "--on", "big", "cat", gate))
        with open(gate, "w"):
            time.sleep(0.2)
            began = now()
        if waiter.wait():
            raise RuntimeError("the remote task failed")
        return now() - began


def measure_ssh(bgctl: Instance) -> list[float]:
    subprocess.run(["ssh", *MASTER, "-fNM", "big"], check=True)
    try:
        return medians(lambda: remote_end(bgctl), lambda: time_program(["ssh", *MASTER, "big", "true"]))
    finally:
        subprocess.run(["ssh", *MASTER, "-q", "-O", "exit", "big"], check=True)


def measure_slurm(bgctl: Instance) -> list[float]:
    """Until `run` returns, until Slurm has taken its job, and a bare sbatch."""

    def submit(until_taken: bool) -> float:
        time.sleep(0.1)
        began = now()
        task = bgctl.call("run", "--slurm=--hold", "true")
        returned = now()
        report = bgctl.home / f"logs/{task}.report"
        while not (report.exists() and '"remote_id":"' in report.read_text()):
            if now() - began > 60:
                raise RuntimeError(bgctl.call("status", task))
            time.sleep(0.0005)
        elapsed = (now() if until_taken else returned) - began
        bgctl.call("stop", task)
        return elapsed

    def sbatch() -> float:
        time.sleep(0.1)
        return time_program(["sbatch", "--hold", "--output=/dev/null", "--wrap=true"])

    return medians(lambda: submit(False), lambda: submit(True), sbatch)


def main() -> None:
    if "--inside" not in sys.argv:
        return in_a_test_bed(Path(sys.argv[1]).resolve())
    with scratch() as bgctl:
        end, ssh = measure_ssh(bgctl)
        returned, taken, sbatch = measure_slurm(bgctl)
    rows = [
        ("a remote end reaches `wait`", end, "`ssh HOST true`, shared connection", ssh),
        ("`run --backend slurm` returns", returned, "`sbatch`", sbatch),
        ("the task has its Slurm job", taken, "`sbatch`", sbatch),
    ]
    print_table(
        ["Until", "bgctl", "Against", "Its time", "Ratio"],
        [[what, ms(ours), other, ms(theirs), f"{ours / theirs:.2f}"] for what, ours, other, theirs in rows],
    )


if __name__ == "__main__":
    main()
