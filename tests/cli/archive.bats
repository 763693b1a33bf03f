load ../lib/archive

@test "a tree with one of everything comes back from the archive alone, with and without zstd" {
  make_awkward_tree fs
  head -c 20M /dev/urandom >fs/large
  head -c 9M /dev/urandom | dd of=fs/large-sparse bs=1M seek=3 status=none
  truncate -s 1M fs/only-hole
  touch -d '1961-04-12 06:07:00.25' fs/nothing
  ln fs/pipe fs/pipe-too
  ((EUID != 0)) || { mknod fs/device c 1 3 && chown 3000000:3000001 fs/script && chmod 6755 fs/script; }
  for compress in no yes; do
    rm -rf ark home by-tar by-spec
    start compress=$compress
    millrace archive -q fs
    equal "$(state_of fs)" archived
    is_recoverable
    equal "$(stat -c %i back/first back/pipe)" "$(stat -c %i back/sub/deep/second back/pipe-too)"
    (($(stat -c %b back/sparse) < 64))

    archive_tool extract ark by-spec
    mkdir by-tar
    packs | xargs -n 1 tar -C by-tar -xf 2>/dev/null
    packs | xargs -n 1 bsdtar -tf >/dev/null 2>&1 || packs | LC_ALL=C xargs -n 1 bsdtar -tf
    while IFS= read -rd '' file; do
      cmp "fs/$file" "by-spec/$file"
      [[ $(stat -c %h "fs/$file") == 2 ]] || cmp "fs/$file" "by-tar/$file"
    done < <(find fs -type f -printf '%P\0')
    equal "$(cd by-tar && stat -c '%a %u %y' script large)" "$(cd fs && stat -c '%a %u %y' script large)"
  done
}

@test "an ordinary user archives and recovers a tree of their own, which holds millrace's state" {
  export RUNNER=user MILLRACE_HOME=$T/fs/home
  make_awkward_tree fs
  start
  user millrace archive -q fs
  equal "$(count archived archive fs)" 0
  recovered
  equal "$(ls back/home)" millrace.conf
  rm -r fs/home back/home
  touch -r fs back
  same_trees fs back
}

@test "an archive that the first release wrote still opens" {
  tar -xf "$REPO/tests/data/archive-format-1.tar.gz"
  recovered
  diff -r --no-dereference expected back
  equal "$(getfattr --only-values -n user.colour back/dir/plain)" blue
  equal "$(stat -c '%h %a %Y' back/dir/plain)" "2 640 1000000000"
}

@test "an archive or a manifest of a newer format is refused, and left alone" {
  start
  echo data >fs/file
  millrace archive -q fs
  archive_tool append ark 2 </dev/null
  before=$(describe ark)
  for verb in "archive fs" verify "undelete fs" expire; do
    # shellcheck disable=SC2086 # Words.
    run -1 millrace $verb
    has "$output" "a newer millrace wrote it, in format 2"
  done
  equal "$(describe ark)" "$before"
  sed -i 's/\t1\t/\t7\t/' ark/millrace-archive
  run -1 recovered
  has "$output" "in format 7; upgrade"
}

@test "only what changed is copied: not for renames, links or metadata, but for a write that hides its mtime" {
  start
  make_files fs/dir/deep 20 4K
  head -c 9M /dev/urandom >fs/large
  echo one >fs/sly
  touch -d 2003-01-01 fs/sly fs/dir/deep/*
  equal "$(count archived archive fs)" 22
  equal "$(count unchanged archive fs)" 25
  equal "$(manifests | wc -l)" 1

  before=$(packs)
  mv fs/dir fs/moved
  equal "$(count updated archive fs)" 2
  mv fs/large fs/moved/large
  chmod 600 fs/moved/deep/f00001
  setfattr -n user.a -v b fs/moved/deep/f00002
  ln fs/moved/deep/f00003 fs/link
  equal "$(state_of fs)" archived
  touch fs/moved/deep/f00004
  equal "$(count archived archive fs)" 0
  equal "$(packs)" "$before"
  equal "$(millrace find -name large)" "$T/fs/moved/large"

  echo two >fs/sly
  touch -d 2003-01-01 fs/sly
  equal "$(state_of fs/sly)" dirty
  equal "$(count archived archive fs)" 1
  is_recoverable
}

@test "archiving parts of the tree, in any order, ends as archiving all of it does" {
  start
  paths=(fs/{a,b}/{c,d}/{x,y,x/z})
  RANDOM=7
  mkdir -p fs/{a,b}/{c,d}
  for ((step = 0; step < 120; step++)); do
    from=${paths[RANDOM % 12]} to=${paths[RANDOM % 12]}
    case $((RANDOM % 9)) in
    0 | 1) echo "$step" >>"$from" ;;
    2) mkdir "$from" ;;
    3) rm -r "$from" ;;
    4 | 5) mv -T "$from" "$to" ;;
    6) ln -T "$from" "$to" ;;
    7) ln -sT "$T/link-$step" "$from" ;;
    8) millrace archive -q "${from:0:6}" || return ;;
    esac 2>/dev/null || true
    ((step % 30 != 29)) || { millrace archive -q fs && is_recoverable && cp -a fs "at-$step" && now >"at-$step.time"; }
    ((step % 30 != 29)) || [[ -e at-$step.time ]]
  done
  for step in 29 59 89; do
    recovered --as-of "$(<"at-$step.time")"
    same_trees "at-$step" back
  done
}

@test "directories that are renamed and made anew under their old names keep their own files" {
  start
  for round in 1 2 3; do
    for dir in fs/{1..40}; do
      ((round == 1)) || mv "$dir" "$dir.$round"
      mkdir -p "$dir/sub"
      echo "$dir $round" >"$dir/sub/file-$round"
    done
    millrace archive -q fs
  done
  is_recoverable
}

@test "the holes of a 10 GB file are neither read nor stored" {
  start
  truncate -s 10G fs/file
  head -c 1M /dev/urandom | dd of=fs/file bs=1M seek=7000 conv=notrunc status=none
  equal "$(count bytes_copied archive fs)" 1048576
  recovered
  equal "$(stat -c %s back/file)" "$(stat -c %s fs/file)"
  (($(stat -c %b back/file) < 2100))
  cmp -i 6999M -n 3M fs/file back/file
}

@test "a file that changes while it is read is not marked archived, and the rest are" {
  start
  head -c 1M /dev/urandom >fs/busy
  echo calm >fs/calm
  keep_changing fs/busy
  run -1 millrace archive --bandwidth 5M fs
  touch go
  wait $!
  has "$output" "fs/busy: it kept changing"
  equal "$(state_of fs/busy) $(state_of fs/calm)" "new archived"
  millrace archive -q fs
  is_recoverable
}

@test "a store through a mapping, which moves no time, is noticed" {
  start
  head -c 4096 /dev/zero >fs/mapped
  /usr/bin/python3 - <<'PYTHON'
import mmap, subprocess
with open("fs/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[0] = 1
    subprocess.run(["millrace", "archive", "-q", "fs"], check=True)
    memory[0] = 2
PYTHON
  equal "$(state_of fs/mapped)" dirty
  millrace archive -q fs
  is_recoverable
}

@test "archiving and state leave access times alone" {
  start
  echo data >fs/file
  touch -a -d 2001-01-01 fs/file
  millrace archive -q fs
  chmod 600 fs/file
  equal "$(state_of fs)" archived
  equal "$(stat -c %X fs/file)" "$(date -d 2001-01-01 +%s)"
}

@test "what cannot be read is reported, and is not taken for deleted" {
  export RUNNER=user
  make_files fs/closed 3 1K
  start
  user millrace archive -q fs
  chmod 0 fs/closed
  run -1 user millrace archive fs
  has "$output" "fs/closed: cannot"
  chmod 755 fs/closed
  recovered
  chmod 755 back/closed
  diff -r fs/closed back/closed
}

@test "a tree that is not mounted, or a mount over a part of it, is not taken for deleted" {
  need_mounts
  start keep=0
  make_files fs/dir 3 1K
  millrace archive -q fs
  run -0 unshare -m sh -c 'mount -t tmpfs none fs/dir && millrace archive fs'
  has "$output" "fs/dir is a mount point"
  for verb in "archive fs" expire "remove fs/dir"; do
    run -1 unshare -m sh -c "mount -t tmpfs none fs && millrace $verb"
    has "$output" "is not the directory that $T/ark serves; mount it"
  done
  run -1 unshare -m sh -c 'mount -t tmpfs none ark && millrace archive fs'
  has "$output" "there is no archive at $T/ark; mount it"
  is_recoverable
}

@test "a full archive gives one error, keeps what fitted, and serves undeletes" {
  need_mounts
  mkdir ark
  make_files fs 60 100K
  run -0 unshare -m bash -ec "
    mount -t tmpfs -o size=3M none ark
    millrace init fs --archive ark --set pack_size=1M >/dev/null
    ! millrace archive --threads 1 fs 2>errors
    millrace state fs >states
    mount -o remount,size=20M ark
    millrace undelete -q --to some fs
    millrace archive -q fs
    millrace undelete -q --to all fs"
  equal "$(wc -l <errors)" 1
  has "$(<errors)" "no room for $T/ark/packs/"
  grep -q ^new states
  equal "$(grep -c ^archived states)" "$(find some -type f | wc -l)"
  (($(grep -c ^archived states) > 9))
  same_trees fs all
}

@test "another tree is refused, and of two writers for one tree the second to commit loses nothing" {
  start
  echo data >fs/file
  millrace archive -q fs
  mkdir other
  MILLRACE_HOME=$T/third millrace init other --archive ark
  MILLRACE_HOME=$T/third run -1 millrace archive other
  has "$output" "has another writer: it serves the tree at $T/fs"

  MILLRACE_HOME=$T/second millrace init fs --archive ark
  head -c 9M /dev/urandom >fs/slow
  millrace archive --bandwidth 6M fs/slow >log 2>&1 3>&- &
  await 30 compgen -G 'ark/packs/*/.millrace-*'
  # Held, so that it cannot commit first.
  kill -STOP $!
  echo changed >fs/file
  MILLRACE_HOME=$T/second run millrace archive -q fs/file
  kill -CONT $!
  equal "$status" 0
  wait $! || status=$?
  has "$status $(<log)" "1 millrace: a second writer is using $T/ark"
  equal "$(state_of fs/slow) $(state_of fs/file)" "new archived"
  millrace archive -q fs
  is_recoverable
}

@test "on one machine writers take turns, and readers do not wait" {
  start
  echo data >fs/file
  millrace archive -q fs
  head -c 9M /dev/urandom >fs/slow
  millrace archive --no-wait --bandwidth 6M fs 2>started
  writer=$(grep -oP 'process \K[0-9]+' started)
  await 30 compgen -G 'ark/packs/*/.millrace-*'
  # Held, so that slow readers do not outlast it.
  kill -STOP "$writer"
  state=$(millrace undelete -q --to copy fs/file && state_of fs/slow) || state=failed
  kill -CONT "$writer"
  equal "$state" new
  equal "$(count archived archive fs)" 0
  await 30 grep -q '^1 archived' home/catalog.db.archives/log
}

@test "a lost or damaged index is rebuilt, and nothing is copied again" {
  start
  make_files fs 5 1K
  millrace archive -q fs
  rm -r home/catalog.db*
  equal "$(count unchanged archive fs)" 6
  for index in home/catalog.db.archives/*.db; do head -c 8K /dev/urandom >"$index"; done
  equal "$(count unchanged archive fs)" 6
}

@test "the catalog learns each file's state, with no scan" {
  start
  make_files fs 3 1K
  millrace archive -q fs/f00000 fs/f00001
  millrace scan -q
  equal "$(millrace find -type f -state new)" "$T/fs/f00002"
  millrace remove -q fs/f00001
  equal "$(millrace find -type f -state archived)" "$T/fs/f00000"
}

@test "a site has several archives, each with an id" {
  start
  millrace init fs --archive second
  make_files fs 2 1K
  millrace archive -q fs/f00000
  millrace archive -q --archive-id 2 fs/f00001
  equal "$(millrace state --json fs | jq -c '[.files[].archive_id]')" '[1,2]'
  equal "$(state_of --archive-id 1 fs/f00001)" new
  run -2 millrace archive --archive-id 3 fs
  has "$output" "no archive with id 3"
}

@test "init keeps what the configuration had, can be repeated, and refuses what cannot work" {
  mkdir -p home 'f"\s' other
  echo 'cache { size = 1G } # mine' >home/millrace.conf
  millrace init 'f"\s' --archive ark --set keep=7d
  before=$(<home/millrace.conf)
  has "$before" "# mine"
  run -0 millrace init 'f"\s' --archive ark/
  has "$output" "Found the archive"
  millrace archive -q
  while IFS='|' read -r arguments message; do
    # shellcheck disable=SC2086 # Words.
    run -2 millrace init $arguments
    has "$output" "$message"
  done <<'CASES'
other|is for the tree at
missing|No such file
--archive ftp://localhost/a|is not an absolute path, s3://
--archive b --set kep=1|did you mean 'keep'
--archive b --set pack_size=1|is not a size from
--archive b --set id=1|another archive has id 1
--archive command:b|needs put_command
--archive .|must not be within its archive
CASES
  equal "$(<home/millrace.conf)" "$before"
}

@test "a path that is outside the tree or never existed is an error" {
  start
  for verb in archive state remove undelete verify; do
    run -1 millrace $verb "$T/ark"
    has "$output" "is outside the managed file system"
    run -1 millrace $verb fs/slip
    has "$output" "$T/fs/slip"
  done
}

@test "a network file system round-trips, with its holes, as the tree and as the archive" {
  need_sandbox
  make_awkward_tree source
  rm source/pipe
  setfacl -Rb source
  on_gluster "
    millrace copy -q source one/fs
    millrace init one/fs --archive one/ark >/dev/null
    millrace archive -q one/fs
    mv two/fs/sub two/fs/moved
    sleep 1.1
    millrace archive --json one/fs >second
    millrace recover -q --files-only --archive two/ark two/back
    millrace copy -q one/back back"
  equal "$(jq .archived second)" 0
  mv source/sub source/moved
  same_contents source back
  (($(du -sk brick/ark | cut -f 1) < 1000))
}
