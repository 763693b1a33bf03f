# Submission through slurmrestd, with a JSON Web Token.
export CLUSTER_FEATURES=rest
load ../lib/slurm
command -v slurmrestd >/dev/null || export SUITE_OBSTACLE="slurmrestd is not installed"

rest() {
  inside curl -sS --noproxy '*' -H 'X-SLURM-USER-NAME: alice' -H 'Content-Type: application/json' \
    -H "X-SLURM-USER-TOKEN: $(as alice scontrol token | cut -d = -f 2)" "http://127.0.0.1:6820$1" "${@:2}"
}

# post JSON <<<SCRIPT: submits it with those fields, in the newest version of the API. Sets $JOB and $ANSWER.
post() {
  local route body
  route=$(rest /openapi/v3 | jq -r '.paths | keys[]' | grep '^/slurm/.*/job/submit$' | sort -V | tail -n 1)
  # Version 0.0.39 turned the environment into a list.
  body=$(jq -Rs --argjson more "$1" --arg route "$route" '{script: ("#!/bin/bash\n" + .), job: ($more + {
    current_working_directory: env.W,
    environment: (if $route < "/slurm/v0.0.39" then {PATH: env.PATH} else ["PATH=" + env.PATH] end)})}')
  ANSWER=$(rest "$route" -d "$body")
  echo "$ANSWER"
  JOB=$(jq -r .job_id <<<"$ANSWER")
}

@test "a job from slurmrestd stages what its script and its burst_buffer field name" {
  make_input
  post '{"burst_buffer": "#PCC -p out -m rw"}' <<<$'#PCC -p data -m ro\ncp data/file out; whence data/file; whence out/file; hostname'
  finish
  node=${OUT##*$'\n'}
  equal "$(xargs <<<"$OUT")" "input@$node input@$node $node"
  equal "$(inside stat -c %U "$W/out/file")" alice
}

@test "a job from slurmrestd stages directives below its header, and its follower is held" {
  post '{"name": "chain"}' <<<"true
#PCC -p out -m rw
echo x >out/file; $PAUSE"
  await 30 test -e ready
  post "{\"dependency\": \"afterok:$JOB\"}" <<<$'#PCC -p out -m ro\nwhence out/file'
  has "$(inside squeue -h -j "$JOB" -o %E)" afterburstbuffer
  touch go
  finish
  has "$OUT" x@n
}

@test "slurmrestd refuses bad directives" {
  post '{}' <<<'#PCC --path=data --mode=readonyl'
  has "$ANSWER" "Burst Buffer request invalid"
  queue_is_empty
}
