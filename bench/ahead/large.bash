# How long a job's staging takes with as many files as ImageNet has, of 1 KiB each.
# shellcheck disable=SC2154 # ahead.bash sets shared.

count=${BENCH_MANY_FILES:-1300000}
make_dataset many 1000 $((count / 1000)) 1024
replan "planner { prefetch = no }"

# start NAME NODE FILES_FROM_PEERS [OPTION]
start() {
  local id
  id=$(printf '#!/bin/sh\n#PCC --path=%s --mode=ro --strict %s\n' "$shared/many" "${4:-}" |
    as alice sbatch --parsable -W -w "$2" -o many.out)
  figure "large_$1_seconds" "$(inside millrace jobs --json "$id" |
    jq -e ".jobs[0].nodes[0].paths[0] | select(.files == $count and .peer_files == $3) | .stage_ms") / 1000"
  echo "$1: done" >&2
}

start cold n1 0
start peer n2 "$count"
start warm n2 0
start assume_unchanged n2 0 --assume-unchanged
