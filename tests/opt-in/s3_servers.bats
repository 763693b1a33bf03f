# S3 over HTTPS, and a second make of server. Both are on loopback.
load ../lib/archive
load ../lib/conda
load ../lib/s3

teardown() {
  s3_stop
  no_sanitizer_reports
}

# every_verb NAME=VALUE...: with these settings, through $RUNNER.
every_verb() {
  local run=${RUNNER:-env} settings=("${@/#/--set=}")
  export ARCHIVE_URL="s3://archives/a prefix+é"
  make_awkward_tree fs
  make_files fs/many 20 10K
  head -c 12M /dev/urandom >fs/large
  start part_size=5M keep=0 grace=0 "$@"
  MILLRACE_TEST_STORE=s3://conformance $run "$MILLRACE_BUILD/tests/unit/test-store"
  $run millrace archive -q fs
  is_recoverable "${settings[@]}"

  rm fs/many/f0000* fs/many/f0001[0-7]
  head -c 20M /dev/urandom >fs/large
  # shellcheck disable=SC2086 # It is a command.
  MILLRACE_FAULT=kill:5 run -137 $run flock home/catalog.db.lock millrace archive fs
  $run millrace archive -q fs
  (($(count moved expire) > 0))
  $run millrace verify -q
  is_recoverable "${settings[@]}"
}

@test "MinIO serves over HTTPS with both kinds of address, but not with a certificate that is not trusted" {
  obstacle=$(s3_obstacle)
  [[ -z $obstacle ]] || skip "$obstacle"
  for name in server other; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$name" \
      -addext subjectAltName=IP:127.0.0.1,DNS:archives.localhost -keyout $name.key -out $name.crt 2>/dev/null
  done
  s3_start "$T/s3" "$T/server.crt" "$T/server.key"
  every_verb addressing=virtual endpoint="https://localhost:$S3_PORT"
  is_recoverable

  for bundle in other.crt missing.crt ""; do
    AWS_CA_BUNDLE=$bundle run -1 recovered
    has "$output" "AWS_CA_BUNDLE names the certificates to trust"
    lacks "$output" tries
  done
  run -1 recovered --set endpoint="https://localhost:$S3_PORT"
  has "$output" "certificate"
  run -1 recovered --set endpoint="http://127.0.0.1:$S3_PORT"
  has "$output" "answered 400; check the endpoint"
}

@test "a pack that has rotted on MinIO's disk costs its own files only, and verify mends it" {
  obstacle=$(s3_obstacle)
  [[ -z $obstacle ]] || skip "$obstacle"
  s3_start "$T/s3"
  export ARCHIVE_URL=s3://archives
  start retries=1
  for name in a b; do
    make_files fs/$name 3 100K
    millrace archive -q fs
  done
  flip "$(find s3/data/archives/packs -name part.1 | head -n 1)" 1000
  run -1 recovered --set retries=1
  equal "$(find back -type f | wc -l)" 3
  run -1 millrace verify
  equal "$(grep -c 'it is archived again' <<<"$output")" 3
  is_recoverable
}

# It listens on many ports, so it gets a network of its own.
start_seaweedfs() {
  need_mounts
  [[ -x $S3_TOOLS/seaweedfs/bin/weed ]] || conda_create "$S3_TOOLS/seaweedfs" seaweedfs
  s3_choose http
  mkdir weed
  jq -n '{identities: [{name: "test", actions: ["Admin", "Read", "Write", "List"],
    credentials: [{accessKey: env.AWS_ACCESS_KEY_ID, secretKey: env.AWS_SECRET_ACCESS_KEY}]}]}' >weed/keys.json
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --net --mount sh -c 'ip link set lo up && mount -t tmpfs none /tmp && exec "$@"' sh "$S3_TOOLS/seaweedfs/bin/weed" \
    server -dir="$T/weed" -ip=127.0.0.1 -master.volumeSizeLimitMB=100 -volume.max=50 -s3 -s3.port="$S3_PORT" \
    -s3.port.grpc=18333 -s3.domainName=localhost -s3.config="$T/weed/keys.json" >weed.log 2>&1 3>&- &
  S3_PID=$!
  export RUNNER="nsenter --net=/proc/$S3_PID/ns/net"
  # shellcheck disable=SC2086 # It is a command.
  await 90 $RUNNER curl -so /dev/null "$AWS_ENDPOINT_URL"
}

@test "SeaweedFS serves with both kinds of address, and import reads its listing past one page" {
  start_seaweedfs
  every_verb addressing=virtual endpoint="http://localhost:$S3_PORT"
  is_recoverable

  make_files old/many 1010 1
  echo odd >'old/a b+c%20&é'
  s3_rclone copy --transfers 16 --no-check-dest --s3-no-head old s3:archives/plain
  equal "$(count imported import s3://archives/plain fs/imported)" 1011
  diff -r old fs/imported
}
