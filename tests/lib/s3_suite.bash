# The set-up of the suites that put MinIO behind s3_proxy.py, and what a fault there may lead to.

# shellcheck source=tests/lib/archive.bash
source "${BASH_SOURCE[0]%/*}/archive.bash"
# shellcheck source=tests/lib/s3.bash
source "${BASH_SOURCE[0]%/*}/s3.bash"

setup_file() {
  make_top
  OBSTACLE=$(s3_obstacle)
  export OBSTACLE
  [[ -n $OBSTACLE ]] || s3_start "$TOP/s3"
}

teardown_file() {
  s3_stop
  remove_tree "$TOP"
}

setup() {
  [[ -z $OBSTACLE ]] || skip "$OBSTACLE"
  enter_scratch
  BUCKET=test-$BATS_TEST_NUMBER
  export ARCHIVE_URL=s3://$BUCKET/some/prefix
}

teardown() {
  [[ -z ${PROXY:-} ]] || kill "$PROXY"
  no_sanitizer_reports
}

# through_proxy MODE
through_proxy() {
  local port
  port=$(free_port)
  [[ -z ${PROXY:-} ]] || kill "$PROXY"
  /usr/bin/python3 "$REPO/tests/lib/s3_proxy.py" "$port" "$S3_PORT" "$1" >requests 3>&- &
  PROXY=$!
  await 60 bash -c ": </dev/tcp/127.0.0.1/$port"
  export AWS_ENDPOINT_URL=http://127.0.0.1:$port
}

# Every kind of request that s3_proxy.py tells apart.
KINDS=(abort begin complete delete-pack get-label get-manifest get-pack head-label head-manifest head-pack
  list part put-label put-manifest put-pack uploads)

# side_by_side FUNCTION FAULT...: runs it for each, with a directory, a proxy and an archive of its own.
side_by_side() {
  local fault pids=() failed=0
  start
  for fault in "${@:2}"; do
    mkdir "$fault"
    (
      cd "$fault" || exit
      trap 'kill "$PROXY"' EXIT
      T=$PWD MILLRACE_HOME=$PWD/home ARCHIVE_URL=s3://$BUCKET/$BUCKET-$fault
      "$1" "$fault"
    ) >"$fault.log" 2>&1 3>&- &
    pids+=($!)
  done
  for fault in "${@:2}"; do
    wait "${pids[0]}" || { failed=1 && echo "== $fault" && tail -n 5 "$fault.log"; }
    pids=("${pids[@]:1}")
  done
  ((!failed))
}

plan() { echo "$*" >plan; }

# request KIND PLAN...: runs a command that makes such a request, while the proxy follows that plan.
request() {
  local command=(archive fs)
  plan none none
  case $1 in
  begin | part | complete) head -c 5121K /dev/urandom >fs/large ;;
  put-* | head-manifest | head-pack) rm -f fs/large && echo "$RANDOM" >>fs/small ;;
  get-pack) command=(verify) ;;
  get-* | head-label | list) rm -rf back && command=(recover --files-only --archive "$ARCHIVE_URL" --set={retries=1,"timeout=$S3_TIMEOUT"} back) ;;
  delete-pack) rm -f fs/large && echo "$RANDOM" >>fs/small && millrace archive -q fs && command=(expire) ;;
  uploads) command=(expire) ;;
  abort)
    curl -fso /dev/null -X POST --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
      -H "x-amz-content-sha256: $(sha256sum </dev/null | cut -c -64)" "http://127.0.0.1:$S3_PORT/${ARCHIVE_URL#s3://}/packs/00/left.tar?uploads="
    command=(expire)
    ;;
  esac
  [[ $1 != put-label ]] || command=(init fs --archive "$ARCHIVE_URL-2" --set={retries=1,"timeout=$S3_TIMEOUT"})
  : >struck
  plan "${@:2}"
  status=0
  # A stall takes two tries of a second. libcurl takes up to 6 s more to see that a transfer has stopped.
  if [[ ${command[0]} == @(init|recover) ]]; then
    output=$(MILLRACE_HOME=$(mktemp -dp "$T") timeout 60 millrace "${command[@]}" 2>&1) || status=$?
  else
    output=$(timeout 60 millrace "${command[@]}" 2>&1) || status=$?
  fi
  echo "$1: status $status: $output"
  plan none none
  grep -qx "$1" struck
  [[ ${command[0]} != recover || $status != 0 ]] || same_trees fs back
}

# start_behind_proxy FAULT
start_behind_proxy() {
  # Only a stall needs a short timeout, which a busy server would miss too.
  S3_TIMEOUT=20s
  [[ $1 != stall-* ]] || S3_TIMEOUT=1s
  plan none none
  through_proxy planned
  start retries=1 "timeout=$S3_TIMEOUT" part_size=5M keep=0 grace=0
  echo small >fs/small
  millrace archive -q fs
}

# shellcheck disable=SC2119 # It needs no options.
is_sound() { millrace archive -q fs && millrace verify -q && is_recoverable; }

# survives FAULT: once, it costs no command its success.
survives() {
  local kind
  start_behind_proxy "$1"
  for kind in "${KINDS[@]}"; do
    request "$kind" "$1" "$kind" once
    equal "$status" 0
    [[ $kind != get-pack ]] || has "$output" " 0 damaged"
  done
  is_sound
}

# persists FAULT: the command fails within a minute and says why, and all is well afterwards.
persists() {
  local kind
  start_behind_proxy "$1"
  for kind in "${KINDS[@]}"; do
    request "$kind" "$1" "$kind"
    equal "$status" 1
    has "$output" "s3://$BUCKET/"
    has "$output" 127.0.0.1
    # That is also how a server answers whose own copy has rotted.
    if [[ "$1 $kind" == "drop-body get-pack" ]]; then
      has "$output" "the server cannot read it"
    else
      has "$output" "after 2 tries: "
      has "$output" "check the server and the network"
    fi
    [[ $(state_of fs/small) != lost ]]
  done
  is_sound
}
