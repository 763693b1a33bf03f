#!/bin/bash
# Plays squeue, sinfo and scontrol for scale.bash. The file beside it named count has the queue's length.

format=${*: -1}
[[ $format == --Format=* ]] || exit 0
bar=${format#*:0} bar=${bar%%,*}
case "${0##*/} $*" in
sinfo*)
  nodes=${4#--nodes=}
  for node in ${nodes//,/ }; do echo "$node${bar}127.0.0.9$bar$node${bar}alloc$bar"; done
  ;;
*--jobs=*)
  declare -A job=([JobID]=${4#--jobs=} [Cluster]=simulated [UserID]=60001 [GroupID]=60001 [NumNodes]=1 [WorkDir]=/)
  columns=${format#--Format=}
  for column in ${columns//,/ }; do printf '%s%s' "${job[${column%%:*}]:-0}" "$bar"; done
  ;;
*--states=PENDING*)
  awk -v bar="$bar" -v count="$(<"${0%/*}/count")" -v now="$EPOCHSECONDS" -v seed="$RANDOM" 'BEGIN {
    srand(seed)
    for (job = 1; job <= count; job++) {
      node = rand() < 0.1 ? int(rand() * 990) : job * 7 % 990
      nodes = job % 10 ? sprintf("c%03d", node) : sprintf("c[%03d-%03d]", node, node + 7)
      printf "%d%s%d%s%s%s%s%s1%s\n", job, bar, now + 60 + job, bar, bar, nodes, bar, bar, bar
    }
  }'
  ;;
*) exit 1 ;;
esac
