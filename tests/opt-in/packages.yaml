# The README's job, on whichever millrace is on PATH.
base: host
namespaces: {share: [files]}
timeout: 3m

nodes:
  gpu:
    roles:
      - slurm-node: {gpus: 1}
      - millrace
  login:
    roles:
      - slurm-controller: {directory: /srv/cluster, homes: /srv/homes}
      - millrace

test:
  - name: a job reads its node's copy, and its result is written back
    run: |
      export SLURM_CONF=/srv/cluster/etc/slurm.conf
      cd ~alice
      runuser -u alice -- sh -c 'rm -rf data runs; mkdir data runs; echo input >data/file'
      runuser -u alice -- sbatch --wait -o job.out <<'JOB'
      #!/bin/sh
      #SBATCH --gres=gpu:1
      #PCC --path=data --mode=ro --strict
      #PCC --path=runs --mode=rw --strict
      echo "$(cat data/file) $(findmnt -n -o FSROOT data)" >runs/result
      JOB
      lab_await 30 grep '^input .*/cache/' runs/result

  - name: doctor finds no problem
    run: SLURM_CONF=/srv/cluster/etc/slurm.conf MILLRACE_HOME=/srv/cluster/millrace millrace doctor
