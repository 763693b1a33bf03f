# Each verb is killed, or fails, at each of its changes to a file system in turn.
# shellcheck disable=SC2317 # each_fault calls the functions that the tests define.
load ../lib/archive

small_tree() {
  mkdir -p "$1"/{dir/empty,read-only}
  echo one >"$1/dir/one"
  ln "$1/dir/one" "$1/link"
  ln -s dir "$1/symlink"
  echo two >"$1/read-only/two"
  chmod 555 "$1/read-only"
}

# each_fault CHECK ARGUMENT...: from the same start each time, runs the command with one fault, then
# CHECK, the command again, and `is_done`. Every step is killed, and every third also fails.
each_fault() {
  local step kind kinds status
  # The other suites look for leaks, which takes longer than these commands do.
  ASAN_OPTIONS+=:detect_leaks=0
  mkdir saved
  cp -a ark home saved
  for ((step = 1; ; step++)); do
    kinds=(kill)
    ((step % 3)) || kinds+=("$([[ $((step % 2)) == 0 ]] && echo eio || echo enospc)")
    for kind in ${FAULTS:-${kinds[@]}}; do
      rm -rf ark home
      cp -a saved/* .
      reset_tree
      status=0
      MILLRACE_FAULT=$kind:$step millrace "${@:2}" -q 2>log || status=$?
      echo "$kind at $step: status $status: $(<log)"
      [[ $kind != *kill || $status == 137 ]] || break 2
      [[ $status == 137 || $status == 0 || ($status == 1 && -s log) ]]
      $1
      millrace "${@:2}" -q 2>log || [[ $2 == verify ]]
      is_done
    done
  done
  ((step > 4))
}

reset_tree() { :; }
is_done() { is_recoverable; }

# No name is there unless its file is whole.
has_no_stub() { [[ ! -e $1 ]] || equal "$(diff -r --no-dereference -x '.millrace-*' "$2" "$1" | grep -v "^Only in $2")" ""; }

@test "archive" {
  start
  echo old | tee fs/changed >fs/deleted
  millrace archive -q fs
  small_tree fs
  echo new >fs/changed
  rm fs/deleted
  is_honest() { [[ $(state_of fs/changed) != archived ]] || { recovered && cmp fs/changed back/changed; }; }
  each_fault is_honest archive fs
}

@test "undelete" {
  small_tree fs/tree
  cp -a fs/tree original
  start
  millrace archive -q fs
  reset_tree() { remove_tree fs/tree; }
  check() { has_no_stub fs/tree original; }
  is_done() { same_trees original fs/tree && equal "$(drafts fs)" ""; }
  each_fault check undelete fs/tree
}

@test "recover, also where a rename cannot be exclusive" {
  small_tree fs
  start
  millrace archive -q fs
  rm -r home/*
  reset_tree() { [[ ! -e back ]] || remove_tree back; mkdir back; }
  check() { has_no_stub back fs; }
  is_done() { same_trees fs back && [[ -e home/millrace.conf ]]; }
  FAULTS=flagless-kill each_fault check recover --archive ark back
}

@test "import" {
  mkdir -p old/dir
  echo data >old/dir/file
  start
  millrace archive -q fs
  reset_tree() { rm -rf fs/new; }
  check() { has_no_stub fs/new old; }
  is_done() { same_trees old fs/new && is_recoverable; }
  each_fault check import old fs/new
}

@test "link" {
  start
  millrace archive -q fs
  echo data | tee fs/file >copy
  each_fault true link fs/file copy
}

@test "remove" {
  start
  make_files fs 2 1K
  millrace archive -q fs
  is_done() { equal "$(state_of fs)" new; }
  each_fault true remove fs
}

@test "verify" {
  start
  seq -f line%g 100 >fs/file
  millrace archive -q fs
  spoil fs/file
  each_fault true verify
}

@test "expire, which also clears up after itself" {
  start keep=0 grace=0
  make_files fs 5 10K
  millrace archive -q fs
  rm fs/f0000[0-3]
  millrace archive -q fs
  is_done() { is_recoverable && equal "$(packs | wc -l) $(drafts ark)" "1 "; }
  each_fault true expire
}
