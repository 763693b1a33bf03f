# shellcheck disable=SC2154 # bats sets $stderr.
load ../lib/catalog

# in_namespace SCRIPT: runs it with mounts of its own, and with this suite's functions.
in_namespace() {
  unshare --mount bash -ec "$(declare -f has equal scanned like_find like_gnu catalog_is_current)
    T='$T' FS='$FS'; $1"
}

@test "scan records every kind of name, then counts only what has changed" {
  manage
  make_awkward_tree fs
  count=$(find fs -printf x | wc -c)
  equal "$(scanned seen added)" "$count $count"
  equal "$(scanned added changed moved removed failed)" "0 0 0 0 0"
  catalog_is_current
  mv fs/sub fs/renamed
  rm fs/pipe
  echo more >>fs/script
  touch fs/added
  equal "$(scanned added moved removed)" "1 1 1"
  catalog_is_current
  equal "$(stat -c %a home/catalog.db)" 600
}

@test "scan leaves directories' access times alone" {
  manage
  mkdir fs/d
  touch -a -d 2001-01-01 fs fs/d
  millrace scan -q
  equal "$(stat -c %x fs fs/d | cut -c 1-4 | xargs)" "2001 2001"
}

@test "a rescan does not read a symlink that it knows, which could move its access time" {
  manage
  ln -s target fs/link
  touch -h -a -d '+1 hour' fs/link
  millrace scan -q
  strace -o /dev/null true || skip "tracing is not allowed here"
  ASAN_OPTIONS=detect_leaks=0 strace -f -o trace -e readlinkat millrace scan -q
  lacks "$(<trace)" '"link"'
  catalog_is_current
}

@test "scan of a path needs no earlier scan, and answers say that they are partial" {
  manage
  mkdir -p fs/a/b fs/c
  (cd fs/a && millrace scan -q b)
  run -0 --separate-stderr millrace find
  equal "$(xargs <<<"$output")" "$FS $FS/a $FS/a/b"
  has "$stderr" "no scan has covered the whole file system"
  run -1 millrace scan fs/slip
  has "$output" "fs/slip does not exist"
  run -1 millrace scan fs/..
  has "$output" "outside the managed file system"
  rmdir fs/a/b
  millrace scan -q fs/a/b
  equal "$(millrace find -name b 2>/dev/null)" ""
}

@test "a directory that cannot be read or searched keeps what the catalog has" {
  manage
  mkdir -p fs/shut/deep fs/listed
  touch fs/shut/deep/file fs/listed/{a,b} fs/gone
  give_to_user "$T"
  user millrace scan -q
  rm fs/gone
  chmod 000 fs/shut
  chmod 400 fs/listed
  run -1 user millrace scan
  has "$output" "$FS/shut: cannot open the directory: Permission denied"
  has "$output" "1 removed, 2 failed"
  run -1 user millrace scan fs/shut/deep/file
  run -0 --separate-stderr user millrace find -type f -printf '%f '
  equal "$output" "a b file "
  has "$stderr" "could not read 2 paths"
}

@test "a directory whose reading fails half-way keeps what the catalog has" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  manage
  make_files fs 3 1
  millrace scan -q
  for call in getdents64 statx fstatfs; do
    ASAN_OPTIONS=detect_leaks=0 run -1 strace -f -o trace -P "$FS" -e "inject=$call:error=EIO" millrace scan
    has "$output" "Input/output error"
    equal "$(millrace find -type f 2>/dev/null | wc -l)" 3
  done
}

@test "a file system that is not mounted is not taken for deleted files" {
  need_mounts
  manage
  in_namespace 'mount -t tmpfs none fs; touch fs/precious; millrace scan -q'
  run -1 millrace scan
  has "$output" "Is its file system mounted?"
  equal "$(millrace find -type f)" "$FS/precious"
  rmdir fs
  run -1 millrace scan
  has "$output" "cannot open the file system at $FS"
  mkdir fs
  touch fs/other
  millrace scan -q --new-root
  catalog_is_current
}

@test "ids last from one mount to the next, on another device" {
  need_mounts
  manage
  mkdir -p content/d
  echo x >content/d/file
  PATH=$PATH:/usr/sbin:/sbin mkfs.ext4 -q -d content image 8M >/dev/null || skip "there is no mkfs.ext4"
  cp image copy
  in_namespace 'mount -o loop,ro image fs' || skip "loop devices cannot be mounted here"
  in_namespace 'mount -o loop,ro image fs; millrace scan -q; mount -o loop,ro copy fs
    equal "$(scanned seen added changed removed)" "4 0 0 0"'
}

@test "scan stops at mount points, and keeps what they hide" {
  need_mounts
  manage
  mkdir -p fs/covered fs/bound fs/d
  touch fs/covered/hidden fs/d/file
  millrace scan -q
  run -0 in_namespace 'mount -t tmpfs none fs/covered; touch fs/covered/foreign
    mount --bind fs/d fs/bound; millrace scan; millrace scan fs/covered/foreign'
  has "$output" "$FS/covered: left out: it is another file system"
  catalog_is_current
}

@test "on a network file system scan follows another client's changes, and warns of a catalog there" {
  need_sandbox
  run -0 on_gluster 'mkdir -p two/fs/d two/home; touch two/fs/d/{1..40}; export MILLRACE_HOME=$PWD/one/home
    millrace init one/fs; millrace scan; mv two/fs/d two/fs/e; rm two/fs/e/1; sleep 1.2; millrace scan
    diff <(millrace find | sort) <(find "$PWD/one/fs" | sort)'
  has "$output" "1 moved, 1 removed, 0 failed"
  has "$output" "catalog.db is not on a local disk"
}

@test "scan leaves out a catalog and an archive that are inside the tree" {
  mkdir -p fs/state
  export MILLRACE_HOME=$T/fs/state
  millrace init "$T/fs"
  echo "archive { url = $T/fs/archive }" >>fs/state/millrace.conf
  mkdir fs/archive
  millrace scan -q
  equal "$(millrace find -printf '%P ')" " state state/millrace.conf "
}

@test "a second writer is refused at once, and readers go on" {
  manage
  millrace scan -q
  run -1 flock home/catalog.db.lock millrace scan
  has "$output" "is writing it; try again"
  equal "$(flock home/catalog.db.lock millrace find)" "$FS"
}

@test "files that come, go and move during scans cause no errors and leave no trace" {
  manage
  python3 - "$FS" 3>&- <<'PYTHON' &
import os, random, shutil, sys
draw = random.Random(1)
path = lambda least=1: os.path.join(sys.argv[1], *draw.choices("abc", k=draw.randint(least, 4)))
depth = lambda p: p[len(sys.argv[1]):].count("/")
steps = [os.mkdir] * 6 + [os.mknod, os.unlink, os.rmdir, lambda p: os.symlink("/nowhere", p)]
# Nothing moves down, or the tree would in time grow deeper than a scan goes.
steps += [lambda p: os.rename(path(depth(p)), p), lambda p: os.link(path(), p)] * 2
while not os.path.exists("go"):
    try:
        draw.choice(steps)(path())
    except OSError:
        pass
PYTHON
  churn=$!
  for _ in {1..15}; do
    run -0 millrace scan -q
    equal "$output" ""
  done
  touch go
  wait "$churn"
  millrace scan -q
  catalog_is_current
  like_du -s "$FS"
  equal "$(millrace du -d1 | tail -n 1)" "$(du -s "$FS")"
}

@test "scan recovers from kill -9 at each of its writes to disk" {
  strace -o /dev/null true || skip "tracing is not allowed here"
  manage
  make_files fs/d 3 1
  export ASAN_OPTIONS=detect_leaks=0
  for ((step = 1; ; step++)); do
    rm -f home/catalog.db*
    strace -f -o trace -e "inject=fsync,fdatasync:signal=KILL:when=$step" millrace scan -q && break
    run millrace find
    ((status == 0)) || has "$output" "run millrace scan"
    millrace scan -q
    catalog_is_current
  done
  ((step > 3))
}

@test "a full disk fails the scan, and leaves the catalog as it was" {
  need_mounts
  manage
  mkdir small
  echo "catalog { file = $T/small/catalog.db }" >>home/millrace.conf
  in_namespace 'mount -t tmpfs -o size=200k none small; millrace scan -q
    (cd fs && seq -f %0200g 1000 | xargs touch)
    if millrace scan 2>errors; then false; fi
    has "$(<errors)" "disk is full"
    equal "$(millrace find)" "$FS"
    mount -o remount,size=10m small; millrace scan -q; catalog_is_current'
}

@test "a path longer than PATH_MAX is catalogued, and a tree too deep is named" {
  manage
  python3 -c '
import os
os.chdir("fs")
for _ in range(1002):
    os.mkdir("abcd")
    os.chdir("abcd")'
  run -1 millrace scan
  has "$output" "more than 1000 directories deep"
  equal "$(millrace find -mindepth 1001 -printf '%d' 2>/dev/null)" 1001
  rm -rf fs/abcd
  equal "$(scanned removed)" 1001
}

@test "trees that are stacked by moves, deeper than any scan goes, can be listed and deleted" {
  manage
  chain=$(printf 'd/%.0s' {1..900})
  mkdir -p fs/{1,2,3}/"$chain"
  millrace scan -q
  mv fs/1 "fs/2/$chain"
  run -1 millrace scan -q
  mv fs/2 "fs/3/$chain"
  run -1 millrace scan -q
  equal "$(millrace find -printf '%d\n' 2>/dev/null | tail -n 1)" 2000
  rm -rf fs/3
  equal "$(scanned removed)" 2703
  like_du -s "$FS"
}

@test "sums come right again after sizes too large to add" {
  need_mounts
  manage
  in_namespace 'mount -t tmpfs none fs; mkdir fs/d; truncate -s 7E fs/d/{a,b,c}; truncate -s 1 fs/d/e
    millrace scan -q; millrace report >/dev/null; rm fs/d/[abc]; millrace scan -q
    equal "$(millrace report --by state --json | jq ".states[0].bytes")" 1
    equal "$(millrace du -sb fs/d | cut -f 1)" $((1 + $(stat -c %s fs/d)))'
}

@test "a catalog that is damaged, newer or another program's is refused and left alone" {
  manage
  millrace scan -q
  refused() {
    cp home/catalog.db before
    for command in scan find; do
      run -1 millrace "$command"
      has "$output" "$1"
    done
    cmp before home/catalog.db
    rm home/catalog.db*
  }
  sql 'PRAGMA user_version = 2'
  refused "a newer millrace wrote it"
  sql 'CREATE TABLE mine (a)'
  refused "some other database"
  seq 10000 >home/catalog.db
  refused "is damaged; remove it and scan again"
}

@test "a catalog of version 1 opens, answers and can be scanned into" {
  manage
  sql "$(<"$REPO/tests/data/catalog-1.sql")"
  equal "$(millrace find -printf '%P %y %s %n %{state};' -type l -printf '%l;')" \
    " d 80 3 new;d d 100 2 new;d/file f 2000000 2 archived;d/link l 4 1 new;file;d/small f 6 1 new;same f 2000000 2 archived;"
  equal "$(millrace du -sb "$FS/d" | cut -f 1)" 2000110
  equal "$(millrace report --by state --csv | cut -d, -f1-3 | xargs)" \
    "state,entries,bytes new,1,6 archived,1,2000000"
  touch fs/new
  millrace scan -q --new-root
  catalog_is_current
  like_du -s "$FS"
}
