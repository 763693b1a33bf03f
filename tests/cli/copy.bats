load ../lib/cli

@test "copy keeps names, links, holes, modes, ACLs, attributes and nanosecond times" {
  make_awkward_tree src
  give_to_user src
  user millrace copy src dst
  same_trees src dst
  equal "$(stat -c %i dst/first)" "$(stat -c %i dst/sub/deep/second)"
  (($(stat -c %b dst/sparse) < 100))
  equal "$(rsync -aHAXSni src/ dst/)" ""
}

@test "copy as root keeps owners, set-id bits, devices and capabilities, but no Lustre layout" {
  need_root
  mkdir src
  echo x >src/file
  ln -s file src/link
  mknod src/null c 1 3
  chown -h 123:456 src/*
  chmod 6755 src/file
  setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 src/file
  setfattr -n trusted.mine -v 1 src/file
  setfattr -n trusted.lov -v stripes src/file
  millrace copy src dst
  same_trees src dst
  equal "$(stat -c %t:%T dst/null)" 1:3
  equal "$(getfattr -m - dst/file | grep -v '^#' | xargs)" "security.capability trusted.mine"
}

@test "copy neither reads nor stores the holes of a 10 GB file" {
  mkdir src
  truncate -s 10G src/big
  head -c 1M /dev/urandom | dd of=src/big bs=1M seek=5000 conv=notrunc iflag=fullblock status=none
  run -0 millrace copy --json src dst
  equal "$(jq .bytes <<<"$output")" 1048576
  equal "$(stat -c %s dst/big)" 10737418240
  cmp -i 4999M -n 3M src/big dst/big
}

@test "copy splits a large file and gets every byte right" {
  mkdir src
  head -c 75000001 /dev/urandom >src/big
  millrace copy src dst
  cmp src/big dst/big
  millrace copy --verify --bandwidth 10G src through-memory
  cmp src/big through-memory/big
}

@test "copy skips what is unchanged, and mends metadata without moving data" {
  make_awkward_tree src
  millrace copy src dst
  run -0 millrace copy --json src dst
  equal "$(jq -c '[.copied, .bytes]' <<<"$output")" "[0,0]"
  chmod 640 src/private
  setfattr -x user.colour src/sub
  setfattr -n user.new -v 1 src/script
  run -0 millrace copy --json src dst
  equal "$(jq -c '[.copied, .bytes]' <<<"$output")" "[0,0]"
  same_trees src dst
}

@test "copy notices new content behind the same size and mtime" {
  mkdir src
  echo one >src/file
  millrace copy src dst
  sleep 0.02
  echo two >src/file
  touch -r dst/file src/file
  millrace copy src dst
  equal "$(<dst/file)" two
}

@test "copy --verify mends a damaged copy" {
  mkdir src
  echo good >src/file
  millrace copy src dst
  echo evil >dst/file
  touch -r src/file dst/file
  millrace copy --verify src dst
  equal "$(<dst/file)" good
}

@test "copy replaces what is in the way, follows no symlink there, and removes nothing else" {
  mkdir -p src/dir dst/file victim
  echo new | tee src/dir/inner src/file src/other
  ln -s ../victim dst/dir
  ln -s ../victim/planted dst/other
  echo mine >dst/extra
  millrace copy src dst
  equal "$(ls -A victim)" ""
  equal "$(cat dst/dir/inner dst/file dst/other dst/extra | xargs)" "new new new mine"
}

@test "copy reports an unreadable file and directory, and the rest go on" {
  mkdir -p src/shut
  echo x | tee src/a src/locked src/z
  chmod 0 src/locked src/shut
  give_to_user src
  run -1 user millrace copy src dst
  has "$output" "src/locked: cannot open it: Permission denied"
  has "$output" "src/shut: cannot open the directory: Permission denied"
  equal "$(cd dst && echo *)" "a z"
}

@test "copy killed at any step leaves no partial file, and a rerun finishes" {
  mkdir -p src/sub
  make_files src 3 300K
  ln src/f00000 src/sub/link
  for ((step = 1; ; step++)); do
    rm -rf dst
    mkdir dst
    echo mine >dst/.millrace-notes
    MILLRACE_FAULT=kill:$step millrace copy -q src dst && break
    for file in dst/f*; do
      [[ ! -e $file ]] || cmp "$file" "src/${file#dst/}"
    done
    millrace copy -q src dst
    equal "$(<dst/.millrace-notes)" mine
    rm dst/.millrace-notes
    same_contents src dst
  done
  ((step > 10))
}

@test "copy fails, and publishes nothing wrong, whichever write meets a full disk" {
  make_files src 3 10K
  for step in {1..12}; do
    rm -rf dst
    run -1 env MILLRACE_FAULT=enospc:"$step" millrace copy src dst
    has "$output" "No space left on device"
    [[ ! -d dst ]] || equal "$(diff -r src dst | grep -v '^Only in src')" ""
  done
}

@test "copy resumes within a large file" {
  mkdir src
  head -c 140M /dev/urandom >src/big
  millrace copy --bandwidth 25M src dst 3>&- &
  has_checkpoint() { getfattr -n user.millrace.complete dst/.millrace-* >/dev/null; }
  await 30 has_checkpoint
  kill -KILL $!
  wait $! || true
  [[ ! -e dst/big ]]
  run -0 millrace copy --json src dst
  (($(jq .bytes <<<"$output") <= 76 << 20))
  same_trees src dst
}

@test "copy syncs data before it gives any name, and again before it exits" {
  make_files src 3 1K
  mkdir dst
  ASAN_OPTIONS=detect_leaks=0 strace -f -o trace -e trace=syncfs,renameat,renameat2 millrace copy src dst
  equal "$(grep -oE '(syncfs|renameat)2?\(' trace | tr -d '2(' | uniq | xargs)" "syncfs renameat syncfs"
}

@test "copy refuses a file that keeps changing" {
  make_files src 1 2M
  keep_changing src/f00000
  run -1 millrace copy --bandwidth 10M src dst
  has "$output" "kept changing"
  equal "$(ls -A dst)" ""
}

@test "copy --bandwidth is never faster than its limit" {
  make_files src 8 256K
  run -0 millrace copy --json --bandwidth 4M src dst
  jq -e '.seconds >= 0.45' <<<"$output"
}

@test "copy draws a progress bar on a terminal only" {
  make_files src 4 256K
  has "$(script -qec 'millrace copy --bandwidth 2M src a' /dev/null)" "of 1.0 MiB"
  run -0 --separate-stderr millrace copy --bandwidth 2M src b
  equal "${stderr:-}" ""
}

@test "copy handles paths beyond PATH_MAX" {
  name=$(printf 'd%.0s' {1..200})
  mkdir src
  (cd src && for _ in {1..25}; do mkdir "$name" && cd "$name"; done && echo deep >file)
  millrace copy src dst
  equal "$(find dst -name file -execdir cat {} +)" deep
}

@test "copy refuses bad usage and names the cause" {
  mkdir src
  run -2 millrace copy src src/inner/deeper
  has "$output" "is inside src"
  [[ ! -e src/inner ]]
  run -1 millrace copy absent dst
  has "$output" "cannot copy absent: No such file or directory"
  run -2 millrace copy --bandwidth fast src dst
  has "$output" "'fast' is not a size"
  run -2 millrace cpy
  has "$output" "did you mean 'copy'"
}

@test "copy to and from a network file system keeps the tree and its mtimes" {
  need_sandbox
  make_awkward_tree src
  setfacl -R -b -k src
  make_files src/many 300 1K
  on_gluster "millrace copy src one/copy; millrace copy two/copy back; millrace copy --json src one/copy >again"
  same_trees src back
  equal "$(jq .copied again)" 0
}

@test "copy never overwrites its own source" {
  mkdir -p x/y/y
  echo top >x/y/file
  echo inner >x/y/y/file
  run -1 millrace copy x/y x
  has "$output" "x/y/y: its copy would overwrite the source"
  equal "$(cat x/y/file x/file | xargs)" "top top"
}
