# A real S3 server on loopback, for the tests and the benchmark.

S3_TOOLS=${MILLRACE_TEST_TOOLS:-/var/tmp/millrace-tools-$EUID}

# Prints why there can be no server here, if so. Installs MinIO from conda-forge if it can.
s3_obstacle() {
  command -v minio >/dev/null && return
  mkdir -p "$S3_TOOLS"
  if [[ ! -O $S3_TOOLS ]]; then
    echo "$S3_TOOLS belongs to another user"
  elif [[ -x $S3_TOOLS/minio/bin/minio ]]; then
    return 0
  elif ! command -v micromamba >/dev/null; then
    echo "there is no minio, and no micromamba to install it"
  elif ! micromamba create -y -q -p "$S3_TOOLS/minio" -c conda-forge minio-server >/dev/null 2>&1; then
    echo "micromamba could not install minio-server"
  fi
}

free_port() { /usr/bin/python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# s3_choose SCHEME: makes a free port the only S3 that this shell's commands know of.
s3_choose() {
  S3_PORT=$(free_port)
  unset "${!AWS_@}"
  export S3_PORT AWS_ENDPOINT_URL=$1://127.0.0.1:$S3_PORT no_proxy='*' \
    AWS_ACCESS_KEY_ID=millrace-test AWS_SECRET_ACCESS_KEY=not/a+real=secret \
    AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
}

# s3_start DIR [CERTIFICATE KEY]: starts MinIO there, with HTTPS if it is given those.
s3_start() {
  s3_choose "http${2:+s}"
  mkdir -p "$1/.minio/certs"
  if (($# > 1)); then
    cp "$2" "$1/.minio/certs/public.crt"
    cp "$3" "$1/.minio/certs/private.key"
    export AWS_CA_BUNDLE=$2
  fi
  HOME=$1 PATH=$PATH:$S3_TOOLS/minio/bin MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
    MINIO_UPDATE=off MINIO_BROWSER=off MINIO_DOMAIN=localhost \
    minio server --quiet --address "127.0.0.1:$S3_PORT" "$1/data" >"$1/log" 2>&1 3>&- &
  export S3_PID=$!
  await 60 curl -fso /dev/null ${2:+--cacert "$2"} "$AWS_ENDPOINT_URL/minio/health/cluster"
}

s3_stop() { [[ -z ${S3_PID:-} ]] || kill -KILL "$S3_PID"; }

# s3_rclone ARGUMENT...: the server is the remote "s3:".
s3_rclone() {
  # shellcheck disable=SC2086 # It is a command, or nothing.
  env -u AWS_CA_BUNDLE RCLONE_CONFIG_S3_TYPE=s3 RCLONE_CONFIG_S3_PROVIDER=Minio RCLONE_CONFIG_S3_ENDPOINT="$AWS_ENDPOINT_URL" \
    RCLONE_CONFIG_S3_ACCESS_KEY_ID="$AWS_ACCESS_KEY_ID" RCLONE_CONFIG_S3_SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY" \
    ${RUNNER:-} rclone --config /dev/null "$@"
}
