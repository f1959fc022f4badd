#!/usr/bin/env bash
# Trains on two machines of eight GPUs:
#
#   sbatch examples/slurm.sbatch examples/gpt2-124m.json run [--set KEY=VALUE]...
#
# gptc must be on PATH, and every machine must see it, the configuration, the data and the run.
# Five minutes before its time is up, the job saves a checkpoint and queues itself again.
#
#SBATCH --job-name=gptc
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail

config=${1:?name the configuration}
run=${2:?name the folder to train into}

# Each task is one rank. They meet on the first machine, at a port that follows from the job's id.
# Some versions of srun do not take --cpus-per-task from the allocation. For the cpu target, add
# --mpi=pmix.
status=0
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  gptc train "$config" --out "$run" \
  --set target.devices="$SLURM_NTASKS" \
  --set target.devices_per_node="$SLURM_NTASKS_PER_NODE" "${@:3}" || status=$?

if ((status == 75)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
