# Stage-in beside its peers. Rounds are interleaved, so that a drifting machine treats all alike.
# BENCH_ROUNDS (5) and BENCH_MANY_FILES (1000000) make it shorter.

rounds=${BENCH_ROUNDS:-5}

# make_tree DIR DIRECTORIES FILES_IN_EACH BYTES
make_tree() {
  python3 - "$@" <<'PYTHON'
import os, sys
root, directories, files, size = sys.argv[1], *map(int, sys.argv[2:])
for d in range(directories):
    os.makedirs(f"{root}/d{d}")
    for f in range(files):
        with open(f"{root}/d{d}/f{f}", "wb") as out:
            out.write(os.urandom(size))
PYTHON
}

# seconds TEXT: how long the shell text takes.
seconds() {
  local TIMEFORMAT=%R
  { time bash -ec "$1" >/dev/null 2>>errors; } 2>&1 || ! cat errors >&2
}
export -f seconds

# remote NAME TEXT: times it beside a new client of the slow file system, at ./mnt.
remote() {
  local took
  sync
  took=$(sandbox_exec bash -ec "source '$REPO/tests/lib/sandbox.bash'; sandbox_prepare
    slow_fs_serve '$PWD/brick' 500; slow_fs_mount '$PWD/mnt'; seconds \"\$0\"" "$2")
  sample "$1" "$took"
}

# cold NAME TEXT: the text copies mnt/data into ./copy. millrace syncs, so its peers do too.
cold() {
  rm -rf copy
  mkdir copy
  remote "$1" "$2; sync -f copy"
  diff -r brick/data copy >&2
}

# fastest NAME...
fastest() { for name in "$@"; do median "$name"; done | sort -g | head -n 1; }

mkdir mnt
make_tree brick/data 50 100 16384
# GlusterFS labels each file when it first meets it.
remote label 'cat mnt/data/*/*'

cold cp 'cp -a mnt/data/. copy'
for ((round = 0; round < rounds; round++)); do
  rm -rf home
  remote stage 'millrace run --strict --ro mnt/data -- true'
  diff -r brick/data home/cache/trees/*/data >&2
  cold xargs 'cd mnt/data; ls | xargs -P50 -I{} cp -a {} ../../copy; cd ../..'
  cold xargs-bare 'cd mnt/data; ls | xargs -P50 -I{} cp -r {} ../../copy; cd ../..'
  cold copy 'millrace copy mnt/data copy'
  remote warm 'millrace run --strict --ro mnt/data -- true'
  remote rsync 'rsync -a mnt/data/ copy/'
  ((round < 3)) || continue
  for workers in 16 32 64; do
    cold "fpsync-$workers" "fpsync -n $workers -f $((5000 / workers + 1)) -t $PWD/fpsync $PWD/mnt/data/ $PWD/copy/"
    cold "rclone-$workers" "rclone copy --config /dev/null --transfers $workers --checkers $workers \
      --no-check-dest --ignore-checksum --local-no-check-updated mnt/data copy"
  done
done

stage=$(median stage)
for name in stage copy cp xargs xargs-bare; do
  figure "${name/-/_}_files_per_second" "5000 / $(median "$name")"
done
figure cold_vs_cp "$(median cp) / $stage" ">= 8"
figure cold_vs_fpsync "$(fastest fpsync-{16,32,64}) / $stage" ">= 1.5"
figure cold_vs_rclone "$(fastest rclone-{16,32,64}) / $stage" ">= 1.5"
figure cold_vs_xargs_cp "$(median xargs) / $stage" ">= 1"
figure cold_vs_xargs_cp_without_metadata "$(median xargs-bare) / $stage"
figure warm_seconds "$(median warm)"
figure warm_vs_rsync "$(median rsync) / $(median warm)" ">= 2"

make_tree large 1 2 $((1 << 30))
for ((round = 0; round < rounds; round++)); do
  for pair in 'large-cp=cp -a large copy; sync -f copy' 'large-copy=millrace copy large copy'; do
    rm -rf copy
    sync
    sample "${pair%%=*}" "$(seconds "${pair#*=}")"
  done
done
rm -rf large copy
figure large_time_vs_cp_sync "$(median large-copy) / $(median large-cp)" "<= 1.1"

# peak COMMAND...: its peak resident memory in MB.
peak() {
  /usr/bin/time -o peak -f '%M / 1000' "$@" >/dev/null
  cat peak
}

for count in 100000 "${BENCH_MANY_FILES:-1000000}"; do
  rm -rf home many copy
  make_tree many/flat 1 $((count / 2)) 0
  make_tree many/spread $((count / 200)) 100 0
  figure "peak_mb_stage_$count" "$(peak millrace run -q --strict --rw many -- touch many/new)" "<= 64"
  rm -rf home
  figure "peak_mb_copy_$count" "$(peak millrace copy many copy)" "<= 64"
done
rm -rf many copy

mkdir -p etc home
: >home/millrace.conf
millrace slurm install --dir etc >/dev/null
figure slurmctld_hook_ms "$(lua5.1 "$REPO/bench/hooks.lua" etc "$REPO/examples/train.sh" paths 1000)" "<= 1"
