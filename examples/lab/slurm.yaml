# Slurm with GPUs, MPS, power saving and slurmrestd, and millrace staging from GlusterFS, which is
# built from this repository's last commit. It needs root, and this machine's own packages:
#
#   scripts/install-packages build cluster rest lab-roles
base: host

software:
  - git: ../..
    name: millrace
    build: |
      [ -e build/build.ninja ] || meson setup build --prefix=/usr/local -Dspank=enabled
      meson install -C build --destdir "$DESTDIR"

nodes:
  storage:
    roles: gluster-server
  gpu:
    count: 2
    roles:
      - gluster-client: {mount: /shared}
      - ssh
      - slurm-node: {gpus: 2, mps: 200}
      - millrace
  login:
    roles:
      - gluster-client: {mount: /shared}
      - ssh
      - slurm-controller: {homes: /shared, rest: true, power_saving: 10, conf: [SuspendExcNodes=gpu1]}
      - millrace
    setup: |
      runuser -l alice -c 'mkdir data; echo input >data/file'

test:
  - name: a job gets its GPUs, and its data on the node's own disk
    run: |
      cd ~alice
      runuser -u alice -- sbatch --wait -w gpu1 --gres=gpu:2 -o staged.out <<'JOB'
      #!/bin/sh
      #PCC --path=data --mode=ro --strict
      echo "$CUDA_VISIBLE_DEVICES $(cat data/file) $(findmnt -n -o FSROOT data)"
      JOB
      grep '^0,1 input .*/cache/' staged.out

  - name: a job gets half a GPU through MPS
    run: |
      cd ~alice
      runuser -u alice -- srun -w gpu1 --gres=mps:50 printenv CUDA_MPS_ACTIVE_THREAD_PERCENTAGE | grep -x 50

  - name: slurmrestd answers to a token, and to nothing else
    run: |
      ask() { curl -fsS -H 'X-SLURM-USER-NAME: alice' "$@"; }
      token=$(scontrol token username=alice | cut -d = -f 2)
      route=$(ask -H "X-SLURM-USER-TOKEN: $token" login:6820/openapi/v3 | grep -o '"[^"]*/nodes[\/]*"' | tr -d '"\\' | tail -n 1)
      ask -H "X-SLURM-USER-TOKEN: $token" "login:6820$route" | grep -m 1 gpu2
      ! ask "login:6820$route"

  - name: an idle node is switched off, and on again for a job
    run: |
      cd ~alice
      is_off() { [ "$(sinfo -h -n gpu2 -o %t)" = 'idle~' ] && ! ssh gpu2 pgrep slurmd; }
      lab_await 60 is_off
      runuser -u alice -- srun -w gpu2 hostname | grep -x gpu2
