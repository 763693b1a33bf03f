#!/bin/bash
#SBATCH --gpus=1
#PCC --path=/shared/fashion-mnist --mode=ro
#PCC --path=/shared/runs/42 --mode=rw --sync-every=10m
python3 train.py /shared/fashion-mnist /shared/runs/42
