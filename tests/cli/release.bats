# release and restore, and what the other verbs make of released files and stubs.
# shellcheck disable=SC2317 # `gated` calls the scenarios that the tests define.
load ../lib/gate

metadata() (
  cd fs || exit
  find . -type f -printf '%p %i %n %s %m %U:%G %T@ %A@\n' | sort
  find . -type f -print0 | sort -z | xargs -0 getfattr -d -m '^(user|system)\.' -e hex
)

changes() { millrace archive --json | jq -r '"\(.archived) \(.updated) \(.deleted)"'; }

@test "release and restore keep all but the blocks, and give archive nothing to do" {
  scenario() {
    make_awkward_tree fs/tree
    chown 12345 fs/tree/script
    chmod 4755 fs/tree/script
    touch -d 1960-01-01T00:00:00.5 fs/tree/private
    cp -a fs/tree plain
    millrace archive -q
    before=$(metadata)
    equal "$(millrace release --json fs | jq -c '[.released, .already_released]')" "[15,1]"
    equal "$(find fs -type f -size +0 ! -name first ! -name second ! -name file -printf '%b\n' | sort -u)" 0
    equal "$(metadata)" "$before"
    equal "$(state_of fs/tree/{first,sparse,sub/deep/second})" released
    equal "$(millrace find -state released -printf x | wc -c)" 16
    # The root has been given a note.
    equal "$(changes)" "0 1 0"
    equal "$(count restored restore fs)" 15
    equal "$(metadata)" "$before"
    equal "$(millrace find -state released)" ""
    equal "$(changes)" "0 0 0"
    equal "$(state_of fs)" archived
    (($(stat -c %b fs/tree/sparse) < 100))
    same_trees plain fs/tree
  }
  FINDS_LEAKS=1 gated ext4
}

@test "release refuses a file that is new, changed, open or claimed, or has no good copy" {
  scenario() {
    put unlucky 9M
    for name in changed disguised touched open claimed; do put "$name" 5000; done
    ln fs/claimed fs/alias
    millrace archive -q
    put new 10
    echo more >>fs/changed
    touch -r fs/disguised times
    flip fs/disguised 0
    touch -r times fs/disguised
    chmod 600 fs/touched
    pack=$(copy_of fs/unlucky)
    flip "$pack" 100000
    fails "cannot be read back" millrace release --verify fs/unlucky
    truncate -s 1M "$pack"
    fails "is truncated" millrace release fs/unlucky
    millrace run -q --ro fs/claimed -- sh -c "$PAUSE" &
    await 20 test -e ready
    millrace release -q fs/alias 2>said-alone || true
    millrace release -q fs 7<fs/open 2>said || touch go
    wait
    for line in "new: it is not archived" "changed: it has changed" "disguised: it has changed" \
      "open: it is in use" "alias: a job claims it by another name"; do
      has "$(<said)" "$line"
    done
    has "$(<said-alone)" "has named $T/fs/claimed"
    equal "$(getfattr -R -m trusted.millrace$ fs | grep '^#')" "# file: fs/touched"
    fails "it does not exist" millrace release fs/missing
    cp home/millrace.conf other.conf
    fails "restores with $T/home/millrace.conf" millrace -c other.conf release fs/open
  }
  gated ext4
}

@test "release waits for an offline archive's confirmation" {
  SETTINGS=(offline=yes "index_url=$T/manifests" "confirm_command=test -e $T/on-tape")
  scenario() {
    put file 5000
    millrace archive -q
    fails "confirm_command has not yet accepted" millrace release fs
    is_whole fs/file
    touch on-tape
    millrace release -q fs
    is_empty_shell fs/file
    is_intact file
  }
  gated ext4
}

@test "the other verbs follow a released file, keep its version, and never read it" {
  SETTINGS=(keep=0 grace=0)
  scenario() {
    mkdir fs/tree
    rm -r home ark
    millrace init fs/tree --archive ark "${SETTINGS[@]/#/--set=}" >/dev/null
    put tree/moved 5000
    put tree/leaves 5000
    put tree/filler 1M
    millrace archive -q
    rm {fs,plain}/tree/filler
    millrace release -q fs/tree
    for top in fs plain; do
      mv "$top"/tree/moved "$top"/tree/renamed
      ln "$top"/tree/renamed "$top"/tree/link
      chmod 640 "$top"/tree/link
      mv "$top"/tree/leaves "$top"/outside
    done
    equal "$(count archived archive)" 0
    fails "run millrace restore first" millrace remove fs/tree
    old=$(packs)
    millrace expire -q
    millrace expire -q
    lacks "$(packs)" "$old"
    recovered
    same_contents plain/tree back
    is_whole back/link
    is_empty_shell fs/tree/link
    is_intact outside

    pack=$(copy_of fs/tree/link)
    mv "$pack" saved
    fails "could not be archived again" millrace verify
    equal "$(state_of fs/tree)" lost
    mv saved "$pack"
    millrace copy -q fs/tree copied
    is_whole copied/link
    same_contents plain/tree copied
  }
  gated ext4
}

@test "expire keeps the version of a released file that was archived only as another" {
  SETTINGS=(keep=0 grace=0)
  scenario() {
    put file 5000
    millrace archive -q
    mv fs/file fs/old
    cp -p fs/old fs/file
    millrace release -q fs/file
    millrace remove -q fs/old
    equal "$(count expired expire)" 0
    is_intact file
    equal "$(count expired expire)" 1
  }
  gated ext4
}

@test "files come back while an archive runs, after the index is lost, and for a job" {
  scenario() {
    for name in during after staged/one staged/two users/file; do put "$name" 5000; done
    release_all
    put big 2M
    millrace archive -q --bandwidth 10K &
    writer=$!
    await 20 grep -q "FLOCK.* $writer " /proc/locks
    is_intact during
    kill -9 "$writer"
    rm -r home/catalog.db*
    is_intact after
    millrace run -q --strict --ro fs/staged -- diff -r plain/staged fs/staged
    install -d -o "$USER_ID" own
    MILLRACE_HOME=$T/own user millrace run -q --strict --ro fs/users -- cmp {plain,fs}/users/file
  }
  gated ext4
}

@test "each file comes back from its own archive, and another archive never reads it" {
  scenario() {
    echo "archive { id = 2; url = $T/second; }" >>home/millrace.conf
    millrace init >/dev/null
    put both 5000
    put only-second 5000
    millrace archive -q fs/both
    millrace archive -q --archive-id 2
    millrace release -q --archive-id 2 fs
    equal "$(state_of --archive-id 1 fs)" released
    mv fs/both fs/moved
    fails "only-second: it is released, and this archive lacks its data" millrace archive
    recovered
    cmp plain/both back/moved
    is_intact only-second
    equal "$(count restored restore fs)" 1
    cmp plain/both fs/moved
  }
  gated ext4
}

@test "a marker is void on any other file, and a file that has lost its own is not archived" {
  scenario() {
    put secret 5000
    release_all
    head -c 5000 /dev/zero | tee zeros >fs/forged
    setfattr -n trusted.millrace -v "$(getfattr -e hex -n trusted.millrace fs/secret | grep -o '0x.*')" fs/forged
    unmount
    millrace-gate mount "$DEVICE" fs
    equal "$(state_of fs/forged)" new
    cmp zeros fs/forged
    setfattr -x trusted.millrace fs/secret
    fails "secret: it seems to have lost its release marker" millrace archive
    rm fs/secret
    millrace undelete -q fs/secret
    is_intact secret
  }
  gated ext4
}

# unanswered CALL PATH ARGUMENT...: runs millrace, in which that system call fails on that path,
# each time or only the $NTH.
# The gate's own mount shows a file's path from the file system's root.
unanswered() {
  ASAN_OPTIONS+=:detect_leaks=0 strace -f -o trace -P "$PWD/$2" -P "/${2#fs/}" \
    -e "inject=$1:error=EIO${NTH:+:when=$NTH}" millrace "${@:3}"
}

@test "a failed call is not taken for a file without capabilities, with data, or with the wrong data" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  scenario() {
    for name in bare able whole; do put "$name" 5000; done
    setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 fs/able
    millrace archive -q
    fails "able: cannot read its capabilities" unanswered fgetxattr fs/able release fs/able
    getfattr -n security.capability fs/able

    millrace release -q fs/bare
    setfattr -x trusted.millrace fs/bare
    fails "bare: it seems to have lost its release marker" unanswered fgetxattr fs archive
    fails "bare: cannot look for its data" unanswered lseek fs/bare archive

    for ((step = 1; step < 20; step++)); do
      has_marker fs/whole || MILLRACE_FAULT=kill:$step millrace release -q fs/whole || true
    done
    fails "only restore --overwrite" unanswered pread64 fs/whole restore fs/whole
    (($(stat -c %b fs/whole) > 0))
    millrace restore -q --overwrite fs/whole
    is_intact whole
  }
  gated ext4
}

@test "a failed call is not taken for a network file system, or for a free name" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  put sub/file 5000
  start
  millrace archive -q
  fails "file: its file system does not answer" unanswered fstatfs fs/sub release --stubs fs/sub/file
  MILLRACE_FAULT=flagless:0 fails "Input/output error" unanswered faccessat2 fs/sub release --stubs fs/sub/file
  [[ ! -L fs/sub/file ]]
  is_intact sub/file
}

@test "a failed call is not taken for a site without Slurm" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  put file 5000
  start
  millrace archive -q
  mkdir slurm
  touch slurm/burst_buffer.lua
  echo "slurm { commands = $T/slurm }" >>"$MILLRACE_HOME/millrace.conf"
  SLURM_CONF=$T/slurm/slurm.conf fails "so nothing is freed" unanswered %%stat slurm/burst_buffer.lua release --stubs fs/file
  [[ ! -L fs/file ]]
}

@test "a gated file does not become a stub because one call failed" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  scenario() {
    put file 5000
    millrace archive -q
    for ((NTH = 1; ; NTH++)); do
      unanswered fstatfs fs release -q --stubs fs/file || true
      [[ ! -L fs/file ]]
      grep -q INJECTED trace || break
      millrace restore -q fs/file
    done
    ((NTH > 2))
    has_marker fs/file
  }
  gated ext4
}

@test "a file with empty capabilities, as older kernels let its owner set, is archived, released and restored" {
  scenario() {
    put released 5000
    release_all
    put new 5000
    unmount
    for name in released new; do debugfs -w -R "ea_set -f /dev/null $name security.capability" "$DEVICE"; done
    millrace-gate mount "$DEVICE" fs
    fails "Invalid argument" getfattr -n security.capability fs/released
    release_all
    has_marker fs/new
    millrace restore -q fs
    diff -r plain fs
  }
  gated ext4
}

@test "with no gate, release refuses, archive stores no zeros, and restore is the way back" {
  scenario() {
    for name in quiet kept undone; do put "$name" 5000; done
    release_all
    unmount
    mount "$DEVICE" fs
    fails "has no live gate" millrace release fs
    touch fs/quiet
    equal "$(count archived archive)" 0
    echo rewritten | tee plain/kept >fs/kept
    echo junk >>fs/undone
    fails "kept: it was written to" millrace archive
    fails "undone: it was written to" millrace restore fs
    millrace restore -q --keep-written fs/kept
    millrace restore -q --overwrite fs/undone
    diff -r plain fs
    millrace archive -q
  }
  gated btrfs
}

@test "a full file system can be released, and a restore that does not fit fails" {
  scenario() {
    put file 1M
    millrace archive -q
    fallocate -l 1G fs/ballast 2>/dev/null || true
    millrace release -q fs/file
    sync -f fs
    fallocate -l 1G fs/more 2>/dev/null || true
    fails "$(refusal)" cat fs/file
    is_empty_shell fs/file
    rm fs/ballast
    sync -f fs
    is_intact file
  }
  gated ext4
}

@test "release and restore can be killed at each step" {
  scenario() {
    put file 70001
    millrace archive -q
    before=$(stat -c '%s %y' fs/file)
    for verb in release restore; do
      for ((step = 1; ; step++)); do
        [[ $verb == release ]] || millrace release -q fs
        MILLRACE_FAULT=kill:$step millrace $verb -q fs && break
        ((step % 2)) || { millrace release -q fs && is_empty_shell fs/file; }
        is_intact file
        equal "$(stat -c '%s %y' fs/file)" "$before"
      done
      ((step > 4))
    done
    equal "$(count archived archive)" 0
  }
  gated xfs
}

@test "without root, release refuses unless it may leave stubs, which restore and staging undo" {
  export RUNNER=user
  put dir/one 5000
  put two 5000
  setfattr -n user.colour -v blue fs/two
  chmod 440 fs/two
  start keep=0 grace=0
  user millrace archive -q
  before=$(describe fs | grep -v ' d ')
  run -1 user millrace release fs
  has "$output" "only by root; with --stubs"
  equal "$(count released release --stubs fs)" 2
  run -1 user cat fs/two
  run ! user bash -c 'echo text >fs/two'
  equal "$(state_of fs)" released
  run -1 user millrace copy fs copied
  has "$output" "two: it is released"
  run -1 user millrace remove fs

  user mv fs/two fs/moved
  user millrace archive -q fs/two
  user millrace expire -q
  equal "$(count archived archive)" 0
  recovered
  cmp plain/two back/moved
  user mv fs/moved fs/two
  user millrace archive -q
  user cp -P fs/two fs/copy
  run -1 user millrace restore fs/copy
  has "$output" "it is a copy of a stub"
  rm fs/copy

  equal "$(count restored restore fs/two)" 1
  need_user_namespaces
  user millrace run -q --strict --ro fs/dir -- cmp {plain,fs}/dir/one
  equal "$(describe fs | grep -v ' d ')" "$before"
  equal "$(count archived archive)" 0
}

@test "a job that names a symlink to a stub gets the file, and claims it" {
  need_mounts
  put dir/file 5000
  ln -s dir/file fs/latest
  ln -s missing/../loop fs/loop
  start
  millrace archive -q
  millrace release -q --stubs fs
  millrace run -q --ro fs/latest --ro fs/loop -- sh -c "$PAUSE; cmp plain/dir/file fs/latest" &
  await 20 test -e ready
  run millrace release --stubs fs/dir
  touch go
  wait $!
  has "$output" "has named $T/fs/dir/file"
}

@test "stubs can be killed at each step, and refuse files that are linked or open" {
  ASAN_OPTIONS+=:detect_leaks=0
  put file 5000
  put linked 10
  ln fs/linked fs/alias
  start
  millrace archive -q
  run -1 millrace release --stubs fs 7<fs/file
  has "$output" "file: it is in use"
  has "$output" "alias: it has several names"
  for verb in "release --stubs" restore; do
    for ((step = 1; ; step++)); do
      [[ $verb != restore ]] || millrace release -q --stubs fs/file
      # shellcheck disable=SC2086 # It is several words.
      MILLRACE_FAULT=kill:$step millrace $verb -q fs/file && break
      [[ $verb == restore ]] || millrace release -q --stubs fs/file
      millrace restore -q fs/file
      is_intact file
      equal "$(drafts fs -type f)" ""
    done
    ((step > 4))
  done
  equal "$(drafts fs)" ""
}

@test "on a network file system it leaves only stubs, which another client can rename" {
  need_sandbox
  head -c 5000 /dev/urandom >plain
  # shellcheck disable=SC2016 # It is a script.
  on_gluster 'cp plain one/file; millrace init one --archive ark; millrace archive
    if millrace release one 2>said; then false; fi
    millrace release --stubs one; readlink two/file >target; mv two/file two/moved
    await 10 test -L one/moved; millrace restore one; cmp plain one/moved; [[ $(ls -A one) == moved ]]'
  has "$(<said)" "network file system"
  has "$(<target)" /proc/millrace-released/
}
