#!/bin/bash
# A pipeline on one PBS node:  qsub -v PIPELINE=pipeline.yaml deploy/pbs.sh
# Submit it with wqscale's environment active. If it reaches its walltime, submit it again:
# finished work is kept. `wqscale submit`, of the `hpc` extra, writes a script that does so by itself.
#PBS -N wqscale
#PBS -l select=1:ncpus=16:mem=32gb
#PBS -l walltime=04:00:00
#PBS -j oe
#PBS -V

set -eu
cd "$PBS_O_WORKDIR"

# PBS tells a job its CPUs, but not its memory.
exec wqscale run "${PIPELINE:?name the pipeline file with -v PIPELINE=...}" \
    --cluster '{kind: local, memory: 32GiB}' --wait
