#!/bin/bash
# A pipeline on every task of one Slurm allocation:  sbatch deploy/slurm.sh pipeline.yaml
# Submit it with wqscale's environment active; it needs no extra.
# Options given to sbatch replace those below.
#SBATCH --job-name=wqscale
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append

pipeline=${1:?name the pipeline file}

# Five minutes before the walltime: stop, and let the requeued job do the rest.
trap 'kill -TERM "$run"; wait "$run" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1

# No srun here: wqscale starts a worker on each task by itself.
wqscale run "$pipeline" --cluster allocation --wait &
run=$!
wait "$run"
