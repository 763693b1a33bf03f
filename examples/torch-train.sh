#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=3
#SBATCH --time=60 --requeue --open-mode=append
#PCC --path=/shared/fashion-mnist --mode=ro
#PCC --path=/shared/runs/42 --mode=out --sync-every=10m
export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

srun python3 torch-train.py /shared/fashion-mnist /shared/runs/42 --minutes 50 "$@"
status=$?
# The next run starts only once this one's checkpoints are written back.
((status != 75)) || exec scontrol requeue "$SLURM_JOB_ID"
exit $status
