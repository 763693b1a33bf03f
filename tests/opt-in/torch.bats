# examples/torch-train.sh with Debian's PyTorch, which is large.
load ../lib/slurm

# shellcheck disable=SC2034 # bats reads it. The first run downloads.
BATS_TEST_TIMEOUT=1800

# Tasks get Debian's python3, and first say what is mounted at their two directories.
make_python() {
  mkdir bin
  cat >bin/python3 <<'SCRIPT'
#!/bin/sh
echo "$(hostname) reads $(findmnt -no FSTYPE,FSROOT -T "$2" | xargs) writes $(findmnt -no FSTYPE -T "$3")"
OMP_NUM_THREADS=1 exec /usr/bin/python3 "$@"
SCRIPT
  chmod 755 bin/python3
  PATH=$T/bin:$PATH
}

losses() { grep -o '^epoch .*' <<<"$1"; }

@test "two nodes train, save shards, are requeued, and resume elsewhere to the same weights" {
  "$REPO/scripts/install-packages" torch dataset || skip "python3-torch cannot be installed"
  make_python
  inside cp "$REPO"/examples/{torch-train.py,unpack-fashion-mnist.py} "$W"
  alice '/usr/bin/python3 unpack-fashion-mnist.py /usr/share/datasets/fashion-mnist fashion-mnist 2000'
  script=$(sed "1d; s|/shared/|$W/|g; s|--minutes 50|--epochs 3 --minutes \$MINUTES|" "$REPO/examples/torch-train.sh")

  MINUTES=50 submit alice <<<"$(sed '/^#PCC/d; s|runs/42|unstaged|' <<<"$script")"
  await 120 has_ended "$JOB"
  finish
  unstaged=$OUT
  equal "$(grep -c 'reads fuse' <<<"$unstaged")" 2

  # One epoch a run, and n1 is gone after the first.
  MINUTES=0 submit alice <<<"$script"
  await 30 is_state "$JOB" RUNNING
  inside scontrol update NodeName=n1 State=DRAIN Reason=test
  await 200 is_state "$JOB" COMPLETED
  finish
  lacks "$OUT" millrace:
  equal "$(grep -oP 'starting after epoch \K\d(?=, with 2000 images)' <<<"$OUT" | xargs)" "0 1 2"
  equal "$(grep -oP '^(n\d)(?= reads .*/disks/\1/cache/.* writes overlay)' <<<"$OUT" | sort | xargs)" \
    "n1 n2 n2 n2 n3 n3"
  equal "$(losses "$OUT")" "$(losses "$unstaged")"
  losses "$OUT" | awk 'NR == 1 { first = $NF } END { exit !(NR == 3 && $NF < first / 2) }'
  equal "$(alice 'cd runs/42; find . -type f | sort' | xargs)" \
    "$(echo ./epoch-{1,2,3}/shard-{0,1}-of-2.pt ./model.pt)"
  alice '/usr/bin/python3 -c "import torch
a, b = torch.load(\"unstaged/model.pt\"), torch.load(\"runs/42/model.pt\")
assert len(a) == 4 and all(torch.equal(a[name], b[name]) for name in a)"'
  equal "$(report '[.restarts, .nodes[].paths[0].copied_files]')" "[2,0,0]"
}
