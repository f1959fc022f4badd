"""How ranks start, meet and end: launchers, machines, failures and signals."""

import os
import signal
import socket
import struct

import pytest

from driver import CYCLE, EMULATED, GPTC, TARGETS, TEXT, Run, assignments, execute, parity_config
from processes import (
    PATIENCE,
    Background,
    Machines,
    free_port,
    listeners,
    namespaces_are_allowed,
    wait_until,
)

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--quiet"]
FOREVER = {"train.steps": 10**9, "eval.every": 0, "log.every": 10**9}


class Job:
    """Two ranks of one of two programs, which train into one folder."""

    def __init__(self, gptc, config):
        self.gptc, self.config = gptc, config
        self.run = Run(gptc.folder / "run")
        self.started = []

    def command(self, target, settings=None):
        fixed = {"target.kind": target, "target.devices": 2, "train.steps": 4, "eval.batches": 1}
        fixed |= {"target.threads": 1} if target == "cpu" else {"train.precision": "fp32"}
        words = assignments(fixed | (settings or {}))
        return [GPTC, "train", self.config, "--out", self.run.folder, *words]

    def start(self, command, env=None):
        self.started.append(Background(command, self.gptc.folder, env))
        return self.started[-1]

    def start_training(self, target, settings=None):
        """Returns once steps are being taken."""
        parent = self.start(self.command(target, FOREVER | (settings or {})))
        parent.wait_for(lambda: "tokens/s" in parent.output)
        return parent

    def start_rank(self, rank, env, settings=None):
        """One of this machine's two, as if by torchrun."""
        place = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": 2}
        return self.start(self.command(EMULATED, settings), place | env)

    def assert_matches_one_device(self):
        alone = self.gptc.train(self.config, {"train.steps": 4, "eval.batches": 1})
        for field in ("loss", "grad_norm"):
            assert self.run.column(field) == pytest.approx(alone.column(field), rel=1e-4)
        assert self.run.validation_losses == pytest.approx(alone.validation_losses, rel=1e-4)
        assert self.run.weights.keys() == alone.weights.keys()


@pytest.fixture
def job(gptc, text_config):
    job = Job(gptc, text_config)
    yield job
    for each in job.started:
        each.kill()


@pytest.fixture
def machines(job):
    if not namespaces_are_allowed():
        pytest.skip("this system does not allow network namespaces")
    return Machines(job.start)


@pytest.mark.parametrize("target", TARGETS)
def test_without_a_launcher_only_rank_zero_speaks(job, target):
    trace = job.run.folder / "trace.json"
    output = execute(*job.command(target), "--profile", trace).stdout
    job.assert_matches_one_device()
    for words in ("step 4/4  loss", "profiled", "finished in"):
        assert output.count(words) == 1
    assert "\x1b" not in output
    assert trace.exists()

    again = execute(*job.command(target, {"parallel.timeout_seconds": 500})).stdout
    assert again.count("nothing to do") == 1


def test_sampling_runs_on_all_ranks(job):
    program = job.gptc.compile(job.config, {"target.devices": 2, "train.steps": 100})
    execute(program, "--out", job.run.folder, env={"PATH": ""})
    sample = [program, "sample", job.run.folder, "--tokens", len(CYCLE), "--temperature", 0]
    assert execute(*sample, "--prompt", CYCLE).stdout == 2 * CYCLE + "\n"
    # mpirun would take this word for the start of a second program.
    refused = execute(*sample, "--prompt", ":", status=2)
    (line,) = (line for line in refused.stderr.splitlines() if not line.startswith("note:"))
    assert line.startswith("error: ")
    assert "--prompt" in line


def test_divergence_is_recorded_and_told_once(job):
    done = execute(*job.command("cpu", {"optimizer.lr": 1e30, "eval.every": 0}), status=1)
    assert done.stderr.count("is not finite") == 1
    assert None in job.run.column("loss") + job.run.column("grad_norm")


def test_a_failure_of_mpirun_itself_is_explained(job):
    done = execute(*job.command("cpu"), status=1, env={"OMPI_MCA_oob": "^tcp"})
    assert "mpirun: No network interfaces" in done.stderr


def test_under_mpirun_one_rank_compiles(job, tmp_path):
    cache = {"GPTC_CACHE": str(tmp_path / "cache")}
    done = execute(*MPIRUN, "-n", 2, *job.command("cpu"), env=cache)
    assert done.stderr.count("compiling for") == 1
    assert "\x1b" not in done.stdout
    job.assert_matches_one_device()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_binding_that_idles_cores_is_not_silent(job):
    command = job.command(
        "cpu", {"target.devices": 1, "target.threads": len(os.sched_getaffinity(0))}
    )
    for binding, warns in (("hwthread", True), ("none", False)):
        done = execute(*MPIRUN, "-n", 1, "--bind-to", binding, *command)
        assert ("--bind-to none" in done.stderr) == warns


@pytest.mark.parametrize("target", TARGETS)
def test_two_machines_under_mpirun(job, machines, tmp_path, target):
    options = ["--host", ",".join(machines.HOSTS), "--bind-to", "none", "-x", "GPTC_CACHE"]
    options += ["--mca", "plm_rsh_agent", machines.remote_shell(tmp_path)]
    job.start([*machines.prefixes[0], *MPIRUN, *options, *job.command(target)]).finish()
    job.assert_matches_one_device()


def start_pipeline(job, machines, target, settings):
    """Returns what was started: mpirun for the CPU, and else a rank on each machine."""
    command = job.command(target, {"parallel.pipeline": 2} | settings)
    if target == "cpu":
        options = ["--host", ",".join(machines.HOSTS), "--bind-to", "none", "-x", "GPTC_CACHE"]
        options += ["--mca", "plm_rsh_agent", machines.remote_shell(job.gptc.folder)]
        loud = [word for word in MPIRUN if word != "--quiet"]
        return [job.start([*machines.prefixes[0], *loud, *options, *command])]
    place = {"WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    place |= {"MASTER_ADDR": machines.HOSTS[0], "MASTER_PORT": 29500}
    return [
        job.start([*prefix, *command], place | {"RANK": rank})
        for rank, prefix in enumerate(machines.prefixes)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_pipeline_across_two_machines(job, machines, target):
    for each in start_pipeline(job, machines, target, {}):
        each.finish()
    job.assert_matches_one_device()


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_a_broken_pipeline_ends_on_both_machines(job, machines, target, fault):
    started = start_pipeline(job, machines, target, FOREVER | {"parallel.timeout_seconds": 4})
    started[0].wait_for(lambda: "tokens/s" in started[0].output)
    if fault == "kill":
        os.kill(started[-1].rank(1), signal.SIGKILL)
    else:
        execute(*machines.prefixes[1], "ip", "link", "set", "cable", "down")
    for each in started:
        wait_until(lambda each=each: not [e for e in each.members().values() if is_rank(e)])
    if fault == "kill":
        assert started[0].process.wait(PATIENCE) != 0
    causes = {"kill": "rank 1", "cut": "has been silent for 4.0 s"}
    for each in started[: 1 if fault == "kill" else 2]:
        # mpirun may relay a rank's last words after the rank has gone.
        wait_until(lambda each=each: causes[fault] in each.output)


def is_rank(environment):
    return any(entry.startswith(("RANK=", "OMPI_COMM_WORLD_RANK=")) for entry in environment)


@pytest.mark.cuda
def test_two_machines_with_slurms_variables(job, machines):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 2, "SLURM_LOCALID": 0}
    step |= {"SLURM_STEP_NODELIST": machines.SLURM_HOSTS, "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}
    # Rank 0's --out counts, and each machine may keep the data where it likes.
    copy = job.gptc.new_folder() / "copy.txt"
    copy.write_text(TEXT, encoding="utf-8")
    elsewhere = job.command(EMULATED, {"data.train": copy})
    elsewhere[elsewhere.index(job.run.folder)] = copy.parent / "run"
    ranks = [
        job.start([*prefix, *command], step | {"SLURM_PROCID": rank, "SLURM_NODEID": rank})
        for rank, (prefix, command) in enumerate(
            zip(machines.prefixes, [job.command(EMULATED), elsewhere])
        )
    ]
    assert "finished in" in ranks[0].finish()
    assert "step" not in ranks[1].finish()
    assert list(copy.parent.iterdir()) == [copy]
    job.assert_matches_one_device()


@pytest.mark.cuda
@pytest.mark.pytorch
def test_two_machines_under_torchrun(job, machines):
    """With static rendezvous, torchrun itself listens on the master port."""
    torchrun = [os.environ["GPTC_TORCH_PYTHON"], "-m", "torch.distributed.run", "--no-python"]
    torchrun += ["--nnodes", 2, "--master-addr", machines.HOSTS[0], "--master-port", 29500]
    agents = [
        job.start([*prefix, *torchrun, "--node-rank", node, *job.command(EMULATED)])
        for node, prefix in enumerate(machines.prefixes)
    ]
    for agent in agents:
        agent.finish()
    job.assert_matches_one_device()


@pytest.mark.cuda
def test_strays_at_the_rendezvous_are_dropped(job):
    port = free_port()
    place = {"MASTER_PORT": port - 1}
    first = job.start_rank(0, place)
    assert first.wait_for(lambda: listeners(first.members())) == [f"127.0.0.1:{port}"]

    def connect(words):
        stray = socket.create_connection(("127.0.0.1", port))
        stray.sendall(words)
        return stray

    connect(b"").close()
    with connect(b""), connect(b"GET /"), connect(struct.pack("Qii", 1, 1, 0)) as impostor:
        assert impostor.recv(1) == b""
        other_job = {"WORLD_SIZE": 2, "RANK": 1, "TORCHELASTIC_RUN_ID": "other"}
        other_job |= {"MASTER_ADDR": "127.0.0.1", **place}
        command = job.command(EMULATED, {"parallel.timeout_seconds": 1})
        assert "does not expect this rank" in job.start(command, other_job).finish(1)
        job.start_rank(1, place).finish()
        first.finish()
    job.assert_matches_one_device()


@pytest.mark.cuda
@pytest.mark.parametrize("key", ["optimizer.lr", "data.train"])
def test_ranks_that_differ_are_refused(job, tmp_path, key):
    (tmp_path / "other.txt").write_text(TEXT[::-1], encoding="utf-8")
    value = {"optimizer.lr": 0.5, "data.train": tmp_path / "other.txt"}[key]
    name = {"TORCHELASTIC_RUN_ID": tmp_path}
    ranks = [job.start_rank(0, name), job.start_rank(1, name, {key: value})]
    (line,) = (x for rank in ranks for x in rank.finish(2).splitlines() if "error" in x)
    assert "rank 1" in line
    assert f"'{key}'" in line
    assert not job.run.folder.exists()


@pytest.mark.cuda
def test_a_file_that_one_rank_lacks_ends_the_job(job, tmp_path):
    name = {"TORCHELASTIC_RUN_ID": tmp_path}
    job.config, missing = parity_config("llama-tied"), {"data.train": tmp_path / "missing.bin"}
    settings = {"train.micro_batch": 1}
    first, second = job.start_rank(0, name, settings), job.start_rank(1, name, settings | missing)
    second.finish(2)
    assert "missing.bin" in first.finish(2)


def test_a_launcher_of_another_size_is_refused_before_compiling(job, tmp_path):
    cache = tmp_path / "cache"
    done = execute(*MPIRUN, "-n", 3, *job.command("cpu"), status=2, env={"GPTC_CACHE": str(cache)})
    assert "start 2 ranks, or give gptc --set target.devices=3" in done.stderr
    assert not cache.exists()


def test_a_one_device_executable_refuses_a_launcher_of_two(gptc, text_config, tmp_path):
    program = gptc.compile(text_config)
    env = {"RANK": "0", "WORLD_SIZE": "2"}
    done = execute(program, "--out", tmp_path / "run", status=2, env=env)
    assert "start 1 rank, or give gptc --set target.devices=2" in done.stderr
    assert not (tmp_path / "run").exists()
    assert "mpi" not in execute("ldd", program).stdout.replace(str(program), "")


def test_cpu_ranks_refuse_a_launcher_without_mpi(job, tmp_path):
    env = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": tmp_path}
    ranks = [job.start(job.command("cpu"), env | {"RANK": rank}) for rank in (0, 1)]
    assert "".join(rank.finish(2) for rank in ranks).count("use Open MPI's mpirun") == 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_killed_rank_ends_the_job(job, target):
    parent = job.start_training(target)
    os.kill(parent.rank(1), signal.SIGKILL)
    assert "ended by signal 9" in parent.finish(1)
    assert not parent.members()


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("target", "rank"), [("cpu", 0), pytest.param(EMULATED, 1, marks=pytest.mark.cuda)]
)
def test_a_stopped_rank_ends_the_job(job, target, rank):
    # Ranks that are started together are not this far apart, even on a busy machine.
    parent = job.start_training(target, {"parallel.timeout_seconds": 4})
    os.kill(parent.rank(rank), signal.SIGSTOP)
    assert f"rank {rank} has been silent for 4.0 s" in parent.finish(1)
    assert not parent.members()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL], ids=str)
def test_a_signal_leaves_no_process_behind(job, target, number):
    parent = job.start_training(target)
    os.kill(parent.process.pid, number)
    parent.finish(-number)
    if number == signal.SIGKILL:
        wait_until(lambda: not parent.members())
    assert not parent.members()


@pytest.mark.slow_after_first
@pytest.mark.parametrize("target", TARGETS)
def test_a_signal_to_any_process_stops_the_job_with_a_checkpoint(job, target):
    senders = [
        lambda parent: os.killpg(parent.process.pid, signal.SIGINT),  # As Ctrl-C does.
        lambda parent: os.killpg(parent.process.pid, signal.SIGTERM),
        lambda parent: os.kill(parent.process.pid, signal.SIGUSR1),
        lambda parent: os.kill(parent.rank(1), signal.SIGTERM),
    ]
    reached = 0
    for send in senders:
        parent = job.start_training(target)
        send(parent)
        output = parent.finish(75)
        assert not parent.members()
        assert "error" not in output
        assert "mpirun:" not in output
        assert (f"resuming at step {reached:,}," in output) == (reached > 0)
        reached = job.run.column("step")[-1]
    assert job.run.column("step") == list(range(1, reached + 1))


@pytest.mark.slow
def test_a_folder_that_a_machine_does_not_share_is_refused(job):
    if not namespaces_are_allowed():
        pytest.skip("this system does not allow namespaces")
    job.run = Run(job.gptc.new_folder() / "run")
    execute(*job.command("cpu", {"train.steps": 0}))  # Compiles, so that both start in time.
    command = job.command("cpu", {"parallel.timeout_seconds": 4})
    hide = f'mount -t tmpfs none {job.run.folder.parent} && exec "$@"'
    elsewhere = ["unshare", "--mount", "sh", "-c", hide, "sh", *command]
    both = [*MPIRUN, "-n", 1, *command, ":", "-n", 1, *elsewhere]
    done = execute("unshare", "--map-root-user", *both, status=2)
    assert "rank 1: this machine does not see" in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_a_job_on_one_machine_is_closed_to_others(job, target):
    as_user = ["--map-root-user"] if os.geteuid() else []
    if target == "cpu" and execute("unshare", *as_user, "--net", "true", status=None).returncode:
        pytest.skip("without a network namespace, mpirun listens on every interface")
    parent = job.start_training(target)
    assert [x for x in listeners(parent.members()) if not x.startswith("127.0.0.1:")] == []
