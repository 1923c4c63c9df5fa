"""--backend slurm where there are several clusters: first apart, then as a federation."""

from pathlib import Path

from bed import run, until
from test_slurm import SLURM, SlurmCase

EAST = {"SLURM_CONF": "/etc/slurm/east.conf"}


def slurm(*argv: str, user: str = "root") -> str:
    return run(*argv, env=EAST, user=user).stdout.decode().strip()


def states_in(cluster: str, job: str) -> list[str]:
    return slurm("squeue", "-M", cluster, "--noheader", "--all", "--states=all", "--format=%T", "--jobs", job).split()


class Clusters(SlurmCase):
    @classmethod
    def setUpClass(cls) -> None:
        run(str(Path(__file__).resolve().with_name("set-up-clusters")))

    def test_stop_leaves_the_same_number_in_another_cluster_alone(self) -> None:
        self.bgctl.env |= EAST | {"SLURM_CLUSTERS": "east,west"}
        # Only squeue is left to say which cluster took it.
        self.bgctl.wrap("sbatch", after="kill -KILL $PPID")
        task, job = self.start("echo one $SLURM_CLUSTER_NAME; sleep 999")
        own, other = ("east", "west") if b"east" in self.bgctl.log(task) else ("west", "east")
        self.assertEqual(slurm("sbatch", "-M", other, "--parsable", "-H", "--wrap=:", user="alice"), f"{job};{other}")
        self.bgctl.call("stop", task)
        self.assertEqual((states_in(own, job), states_in(other, job)), (["CANCELLED"], ["PENDING"]))

    def test_zz_a_job_that_a_sibling_runs_is_followed_to_its_end(self) -> None:
        slurm("sacctmgr", "-i", "add", "federation", "both", "clusters=east,west")
        until("they are joined", lambda: "PersistConnSend/Recv:Yes/Yes" in slurm("scontrol", "show", "federation"))
        slurm("scontrol", "update", "PartitionName=main", "State=DOWN")
        self.bgctl.env |= EAST
        failed = self.bgctl.start(*SLURM, "-c", "echo $SLURM_CLUSTER_NAME; exit 3")
        stopped, job = self.start("echo one; sleep 999")
        self.assertEqual(states_in("east", job), ["REVOKED"])
        self.assertEqual((self.bgctl.end(failed), self.bgctl.log(failed)), (("failed", "exit", 3), b"west\n"))
        self.bgctl.call("stop", stopped)
        self.assertEqual((self.bgctl.end(stopped)[0], states_in("west", job)), ("stopped", ["CANCELLED"]))
