# Stores that fail by halves, and archives that are mixed up, rolled back or wrongly set up.
load ../lib/archive

# start_with_commands [NAME=VALUE...]: these replace the usual commands, and NAME= drops one.
start_with_commands() {
  local settings setting
  export ARCHIVE_URL=command:prefix TMPDIR=$T/spool
  mkdir -p tape spool
  mapfile -t settings < <(command_settings)
  for setting; do
    mapfile -t settings < <(printf '%s\n' "${settings[@]}" | grep -v "^${setting%%=*}=")
    [[ $setting == *= ]] || settings+=("$setting")
  done
  start "${settings[@]}"
}

@test "expire and verify leave the packs of another archive that is mounted in this one's place" {
  start index_url="$T/online" grace=0
  echo mine >fs/file
  millrace archive -q fs
  make_files other 3 1K
  MILLRACE_HOME=$T/second millrace init other --archive theirs
  MILLRACE_HOME=$T/second millrace archive -q other
  mv ark unmounted
  mv theirs ark
  before=$(describe ark)
  for verb in archive expire verify; do
    run -1 millrace $verb
    has "$output" "$T/ark holds another archive than $T/online"
  done
  equal "$(describe ark)" "$before"
}

@test "an index_url that was put back from an old copy costs no pack" {
  start index_url="$T/online" grace=0
  echo one >fs/a
  millrace archive -q fs
  cp -a online home "$(mktemp -d old.XXX)"
  echo two >fs/b
  millrace archive -q fs
  rm -r online home
  mv old.*/* .
  for verb in archive expire; do
    run -1 millrace $verb
    has "$output" "$T/ark has manifests that $T/online lacks"
  done
  cp -rn ark/manifests online
  millrace expire -q
  is_recoverable
}

@test "verify mends the manifests that are kept with the packs" {
  start index_url="$T/online"
  for name in a b; do
    echo $name >fs/$name
    millrace archive -q fs
  done
  for harm in rm flip; do
    # shellcheck disable=SC2046 # An offset or nothing.
    $harm "$(manifests | tail -n 1)" $([[ $harm == rm ]] || echo 60)
    run -1 millrace verify
    has "$output" "$T/ark/manifests/"
    is_recoverable
  done
  millrace verify -q
}

@test "a compacted pack waits for its successor to reach tape, also if another run retires it" {
  start keep=0 grace=0 confirm_command="test -e $T/on-tape/{key}"
  make_files fs 5 10K
  millrace archive -q fs
  old=$(packs)
  mkdir on-tape
  cp -r ark/packs on-tape
  rm fs/f0000[0-3]
  millrace archive -q fs
  millrace expire -q
  # As if the run had been killed between the manifests that name the new pack and retire the old.
  printf 'pack\t%s\t%s\t1\t0\n' "${old#ark/}" "$(stat -c %s "$old")" | archive_tool append ark
  equal "$(count packs_deleted expire)" 0
  cp -r ark/packs on-tape
  equal "$(count packs_deleted expire)" 1
}

@test "a run under a clock that was years ahead makes nothing expire early" {
  start keep=30d
  echo data >fs/file
  millrace archive -q fs
  rm fs/file
  millrace archive -q fs
  archive_tool append ark 1 "$(date -d '5 years' +%s%N)" </dev/null
  equal "$(count expired expire)" 0
  millrace undelete -q fs/file
}

@test "expire goes on past a pack that it cannot delete, and past a directory that is not its own" {
  export RUNNER=user
  start keep=0 grace=0
  mkdir -m 0 ark/somebody-elses
  for name in a b; do
    echo $name >fs/$name
    user millrace archive -q fs
  done
  rm fs/*
  user millrace archive -q fs
  stuck=$(find ark/packs -type f | sort | head -n 1)
  rm "$stuck"
  mkdir "$stuck"
  run -1 user millrace expire
  has "$output" "$stuck: cannot remove it"
  equal "$(packs)" ""
  rmdir "$stuck"
  equal "$(count packs_deleted expire)" 1
}

@test "a put_command that fills the store halfway through an object leaves none of it" {
  cat >put <<'END'
mkdir -p "$(dirname "$2")"
if [ -e full ] && echo "$2" | grep -q "$(cat full)"; then
  head -c 50 "$1" >"$2"
  echo "Disk quota exceeded" >&2
  exit 1
fi
cp "$1" "$2"
END
  start_with_commands "put_command=sh put {file} tape/{key}"
  echo data >fs/file
  for kind in packs manifests; do
    echo $kind >full
    run -1 millrace archive fs
    equal "$(find tape -type f -size 50c)" ""
    has "$output" "no room for command:prefix/$kind/"
  done
  rm full
  equal "$(count archived archive fs)" 1
}

@test "a command that is not told which file or key is meant is refused" {
  for case in "{file}:install -D /dev/null tape/{key}" "{key}:cp {file} tape/{Key}"; do
    run -2 start_with_commands "put_command=${case#*:}" list_command= index_url="$T/online"
    has "$output" "put_command: it must have ${case%%:*}"
  done
}

@test "without a list_command, verify names the files that it cannot read, and expire clears the spool" {
  start_with_commands list_command= index_url="$T/online" grace=0
  echo data >fs/file
  # With the catalog taken, its scan adds no steps to the count.
  MILLRACE_FAULT=kill:5 run -137 flock home/catalog.db.lock millrace archive fs
  [[ -n $(ls -A spool) ]]
  millrace archive -q fs
  rm -r tape/prefix/packs
  run -1 millrace verify
  has "$output" "$T/fs/file: it was not checked: "
  millrace expire -q
  equal "$(ls -A spool)" ""
}

@test "a temporary directory that is missing is not taken for damage to the archive" {
  start_with_commands list_command= index_url="$T/online"
  echo data >fs/file
  millrace archive -q fs
  TMPDIR=$T/gone run -1 millrace verify
  has "$output" "cannot make a directory in $T/gone"
  lacks "$output" fs/file
  equal "$(state_of fs/file)" archived
}

@test "import reports a different file in the way, also if that one is archived" {
  mkdir old fs
  echo theirs | tee old/{same-size,other-size,equal} >fs/equal
  echo others >fs/same-size
  echo mine >fs/other-size
  ln -s here old/symlink
  ln -s there fs/symlink
  start
  millrace archive -q fs
  run -1 millrace import old fs
  equal "$(grep -o 'fs/[a-z-]*: ' <<<"$output" | sort | xargs)" "fs/other-size: fs/same-size: fs/symlink:"
}

@test "import goes on past keys that cannot be files" {
  long=$(printf 'n%.0s' {1..300})
  printf '3 plain/%s\n' dir/a/b dir/a "dir/$long" dir/fine >listing
  start_with_commands "list_command=sh -c 'cat listing; find tape -type f -printf \"%s %P\\n\"'" \
    "get_command=sh -c 'case \$0 in plain/*) echo ok >\$1;; *) cp tape/\$0 \$1;; esac' {key} {file}"
  run -1 millrace import command:plain fs
  has "$output" "2 imported"
  equal "$(cat fs/dir/a/b fs/dir/fine | xargs)" "ok ok"
}

@test "undelete says which file did not fit, and that a moment is older than what is kept" {
  need_mounts
  start
  make_files fs 1 200K
  millrace archive -q fs
  mkdir small
  run -1 unshare -m sh -c 'mount -t tmpfs -o size=64k none small && millrace undelete --to small fs'
  has "$output" "$T/small/f00000: "
  run -1 millrace undelete --as-of '40 days ago' fs
  has "$output" "longer ago than it keeps old versions"
}

@test "a pack of many small files is written even if the temporary directory is full" {
  need_mounts
  start
  make_files fs 400 1K
  mkdir full
  TMPDIR=$T/full unshare -m sh -c 'mount -t tmpfs -o size=4k none full && millrace archive -q fs'
  is_recoverable
}

@test "undelete shows the way to what was in a directory that another was moved over" {
  start
  mkdir fs/{current,next}
  echo data >fs/current/file
  millrace archive -q fs
  before=$(now)
  rm -r fs/current
  mv fs/next fs/current
  millrace archive -q fs
  run -1 millrace undelete fs/current/file
  has "$output" "use --as-of"
  equal "$(count restored undelete --as-of "$before" fs/current/file)" 1
}

@test "an offline archive warns if its manifests would go to tape, or its budget reads nothing" {
  run -0 start offline=yes recall_budget=1K
  has "$output" "set index_url"
  echo data >fs/file
  millrace archive -q fs
  run -0 millrace verify -q
  has "$output" "no pack fits in recall_budget"
}
