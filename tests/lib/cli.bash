# The set-up of the suites that need no cluster.

# shellcheck source=tests/lib/common.bash
source "${BASH_SOURCE[0]%/*}/common.bash"

setup_file() { make_top; }
teardown_file() { remove_tree "$TOP"; }

setup() {
  enter_scratch
  give_to_user "$T"
}

teardown() {
  # A command that a failed test left waiting.
  touch "$T/go"
  no_sanitizer_reports
}

# In a staged command: says that it has got this far, and waits for the test to let it go on.
PAUSE='touch ready; while [ ! -e go ]; do sleep 0.05; done'
export PAUSE

# start_paused ARGUMENT...: `millrace run` in the background, with its id in $JOB and output in log.
start_paused() {
  rm -f ready go
  user_exec millrace run "$@" >log 2>&1 3>&- &
  JOB=$!
  await 30 test -e ready
}

resume() {
  touch go
  wait "$JOB"
}

# keep_changing FILE: appends to it in the background until there is a file named go. It pauses without
# forking, which on a busy machine can outlast a whole read.
keep_changing() {
  mkfifo idle
  (while [[ ! -e go ]]; do echo more >>"$1"; read -rt 0.01 || true; done) <>idle 3>&- &
}

# on_gluster SCRIPT: runs it as root with two clients of one GlusterFS, at ./one and ./two.
on_gluster() {
  mkdir -p brick one two
  (sandbox_exec bash -c "source '$REPO/tests/lib/sandbox.bash'; set -e; sandbox_prepare
    slow_fs_serve '$T/brick' 0; slow_fs_mount '$T/one'; slow_fs_mount '$T/two'; $1") 3>&-
}
