# Archiving and restoring beside their peers. Rounds are interleaved, and each run ends durable.
# BENCH_ROUNDS (5) and BENCH_PARTS ("local s3-small s3-large memory") make it shorter.

# shellcheck source=tests/lib/s3.bash
source "$REPO/tests/lib/s3.bash"
"$REPO/scripts/install-packages" archive-bench
rounds=${BENCH_ROUNDS:-5}
parts=${BENCH_PARTS:-local s3-small s3-large memory}
export RESTIC_PASSWORD=bench RESTIC_CACHE_DIR=$PWD/peer-home BORG_BASE_DIR=$PWD/peer-home

# make_tree DIR DIRECTORIES FILES_IN_EACH LEAST_BYTES MOST_BYTES
make_tree() {
  python3 - "$@" <<'PYTHON'
import os, random, sys
root, directories, files, least, most = sys.argv[1], *map(int, sys.argv[2:])
random.seed(1)
for d in range(directories):
    os.makedirs(f"{root}/d{d}")
    for f in range(files):
        with open(f"{root}/d{d}/f{f}", "wb") as out:
            out.write(os.urandom(random.randint(least, most)))
PYTHON
}

# timed NAME TEXT: samples how long the shell text takes.
timed() {
  local TIMEFORMAT=%R took
  sync
  took=$({ time eval "$2" >/dev/null 2>>errors; } 2>&1) || ! cat errors >&2
  sample "$1" "$took"
}

# borg drops what it has read from the cache, which would be charged to whoever comes next.
warm() { cat small/*/* >/dev/null; }

# fresh TREE URL
fresh() {
  rm -rf home ark
  millrace init "$1" --archive "$2" >/dev/null
}

make_tree small 200 100 1024 $((44 << 10))

if [[ $parts == *local* ]]; then
  for ((round = 0; round < rounds; round++)); do
    fresh small ark
    rm -f small.tar bare
    warm
    timed archive 'millrace archive small'
    timed tar 'tar -cf small.tar small && sync -f small.tar'
    timed bare-write "dd if=/dev/zero of=bare bs=1M count=$(($(stat -c %s small.tar) >> 20)) conv=fsync status=none"
    timed unchanged 'millrace archive small'
    # Nothing is removed until the end: ext4 is slow to make files among inodes that were just freed.
    mkdir "untar-$round"
    timed undelete "millrace undelete --to undelete-$round small"
    timed untar "tar -xf small.tar -C untar-$round && sync -f untar-$round"
    MILLRACE_HOME=$PWD/home-$round timed recover "millrace recover --archive ark recover-$round"
    diff -r small "undelete-$round" >&2
    ((round < 3)) || continue
    rm -rf restic borg peer-home
    restic -q -r restic init
    borg init -e none borg
    warm
    timed restic 'restic -q -r restic backup small && sync -f restic'
    timed borg 'borg create borg::one small && sync -f borg'
  done
  rm -rf restic borg small.tar bare {undelete,untar,recover}-*
  for name in archive tar restic borg unchanged undelete untar recover; do
    figure "${name}_seconds" "$(median $name)"
  done
  figure bare_write_seconds "$(median bare-write)"
  figure archive_time_vs_tar_sync "$(median archive) / $(median tar)" "<= 1.5"
  figure archive_vs_restic "$(median restic) / $(median archive)" ">= 3"
  figure archive_vs_borg "$(median borg) / $(median archive)" ">= 3"
  figure restore_time_vs_tar_sync "$(median undelete) / $(median untar)" "<= 1.2"
fi

send_small() {
  for ((round = 0; round < rounds && round < 3; round++)); do
    fresh small "s3://bench/small-$round"
    warm
    timed s3-small 'millrace archive small'
  done
  timed rclone-small 's3_rclone copy --transfers 32 --no-check-dest --s3-no-head --s3-no-check-bucket small s3:bench/rclone-small'
  figure s3_small_files_per_second "20000 / $(median s3-small)"
  figure s3_small_vs_rclone "$(median rclone-small) / $(median s3-small)" ">= 10"
}

send_large() {
  make_tree large 1 2 $((1 << 30)) $((1 << 30))
  for ((round = 0; round < rounds && round < 3; round++)); do
    fresh large "s3://bench/large-$round"
    timed s3-large 'millrace archive large'
    timed rclone-large "s3_rclone copy large s3:bench/rclone-large-$round"
    timed rclone-large-tuned "s3_rclone copy --s3-chunk-size 16M --s3-disable-checksum large s3:bench/tuned-$round"
    timed s3-large-back 'millrace undelete --to back large'
    timed rclone-large-back "s3_rclone copy s3:bench/rclone-large-$round rclone-back && sync -f rclone-back"
    diff -r large back >&2
    rm -rf back rclone-back
    s3_rclone delete s3:bench
  done
  figure s3_large_mb_per_second "2147.5 / $(median s3-large)"
  best=$(for name in rclone-large rclone-large-tuned; do median $name; done | sort -g | head -n 1)
  figure s3_large_vs_rclone "$best / $(median s3-large)" ">= 1"
  figure s3_large_restore_vs_rclone "$(median rclone-large-back) / $(median s3-large-back)"
}

if [[ $parts == *s3* && -n $(s3_obstacle) ]]; then
  echo "bench: S3 is skipped: $(s3_obstacle)" >&2
elif [[ $parts == *s3* ]]; then
  trap 's3_stop; rm -rf --one-file-system "$SCRATCH"' EXIT
  s3_start "$PWD/minio"
  [[ $parts != *s3-large* ]] || send_large
  [[ $parts != *s3-small* ]] || send_small
  s3_stop
  S3_PID=
  rm -rf large minio
fi

if [[ $parts == *memory* ]]; then
  for count in 100000 "${BENCH_MANY_FILES:-1000000}"; do
    rm -rf many back
    make_tree many/flat 1 $((count / 2)) 0 0
    make_tree many/spread $((count / 200)) 100 0 0
    fresh many ark
    /usr/bin/time -o peak -f %M millrace archive -q many
    figure "peak_mb_archive_$count" "$(<peak) / 1000"
    rm -rf home
    /usr/bin/time -o peak -f %M millrace recover -q --archive ark back
    figure "peak_mb_recover_$count" "$(<peak) / 1000"
  done
fi
