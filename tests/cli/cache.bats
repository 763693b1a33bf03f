load ../lib/cli

limit_cache() {
  user mkdir -p home
  echo "cache { size = $1 }" >home/millrace.conf
}

cached() { user millrace cache list --json | jq -r '.datasets[].path' | sed "s|$T/||" | xargs; }

@test "a second run copies nothing, and a third only what changed" {
  need_user_namespaces
  make_files data 20 4K
  user millrace run --ro data -- true
  equal "$(figure copied_files)" 20
  user millrace run --ro data -- true
  equal "$(figure copied_files)" 0
  echo changed >data/f00003
  echo new >data/new
  rm data/f00004
  run -0 user millrace run -q --ro data -- sh -c 'cat data/f00003 data/new; ls data | wc -l'
  equal "$(xargs <<<"$output")" "changed new 20"
  equal "$(figure copied_files)" 2
  equal "$(cached)" data
}

@test "a change that keeps the size and the mtime is still staged" {
  need_user_namespaces
  mkdir data
  for word in one two six; do
    echo "$word" >data/file
    touch -d 2020-01-01 data/file
    equal "$(user millrace run -q --ro data -- cat data/file)" "$word"
  done
}

@test "a refresh never alters what a running job sees" {
  need_user_namespaces
  mkdir data
  echo old | tee data/edited data/removed data/chmodded
  start_paused -q --ro data -- sh -c "$PAUSE; cat data/*; stat -c %a data/chmodded"
  echo new >data/edited
  rm data/removed
  chmod 444 data/chmodded
  equal "$(user millrace run -q --ro data -- sh -c 'cat data/*; stat -c %a data/chmodded' | xargs)" "old new 444"
  resume
  equal "$(xargs <log)" "old old old 644"
}

@test "a writable view cannot change the cached copy" {
  need_user_namespaces
  mkdir data
  echo original >data/file
  give_to_user data
  start_paused -q --ro data -- sh -c "$PAUSE; cat data/file"
  user millrace run --rw data -- sh -c 'echo more >>data/file'
  equal "$(figure copied_files)" 0
  resume
  equal "$(<log)" original
}

@test "jobs that ask at once make one copy" {
  need_user_namespaces
  make_files data 10 100K
  pids=()
  for _ in 1 2 3 4; do
    user millrace run -q --bandwidth 2M --ro data -- test -e data/f00009 3>&- &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
  equal "$(user millrace jobs --json | jq -c '[.jobs[].paths[0].copied_files] | sort')" "[0,0,0,10]"
}

@test "the least recently used dataset is evicted first" {
  limit_cache 2500K
  for name in a b c; do make_files "$name" 1 1M; done
  user millrace cache warm a b
  sleep 0.02
  user millrace cache warm a
  user millrace cache warm c
  equal "$(cached)" "a c"
}

@test "data in use is spared, and the job that does not fit is told and still runs" {
  need_user_namespaces
  limit_cache 1500K
  make_files a 1 1M
  make_files b 1 1M
  start_paused --ro a -- sh -c "$PAUSE"
  run -0 user millrace run --ro b -- ls b
  has "$output" "$T/b stays on the shared file system: it needs 1.0 MiB, but the cache has only 471.5 KiB free of its 1.5 MiB"
  has "$output" f00000
  run -1 user millrace cache evict a
  has "$output" "in use"
  resume
  user millrace cache evict a
  equal "$(cached)" ""
}

@test "a dataset larger than the cache evicts nothing, and --strict fails the job" {
  limit_cache 1500K
  make_files small 1 1M
  make_files large 2 1M
  user millrace cache warm small
  run -1 user millrace run --strict --ro large -- touch ran
  has "$output" "--strict is set: it needs 2.0 MiB"
  [[ ! -e ran ]]
  equal "$(cached)" small
}

@test "a dataset that has changed wholly replaces its old copy in a tight cache" {
  limit_cache 1500K
  make_files data 1 1M
  user millrace cache warm data
  make_files data 1 1M
  user millrace cache warm data
  equal "$(cached)" data
}

@test "two names of one inode are copied once and stay one inode" {
  need_user_namespaces
  mkdir -p data/a data/b
  echo x >data/a/file
  ln data/a/file data/b/file
  equal "$(user millrace run -q --ro data -- stat -c %i data/a/file data/b/file | uniq | wc -l)" 1
  equal "$(figure copied_files)" 1
}

@test "what the user may not read is neither in the view nor in the cache" {
  need_root
  need_user_namespaces
  mkdir -p data/shut
  echo public >data/open
  echo TOPSECRET | tee data/locked data/shut/inner
  chmod 700 data/locked data/shut
  run -1 user millrace run --ro data -- cat data/open data/locked data/shut/inner
  has "$output" public
  has "$output" "data/locked: Permission denied"
  has "$output" "you may not read 2 of its entries"
  run -1 grep -r TOPSECRET home
  equal "$(stat -c %a home/cache)" 700
}

@test "access that is taken away ends, though the data is cached" {
  need_root
  need_user_namespaces
  mkdir data
  echo TOPSECRET >data/file
  chgrp "$TEAM_ID" data/file
  chmod 640 data/file
  user millrace run --ro data -- cat data/file
  run -1 setpriv --reuid="$USER_ID" --regid="$USER_ID" --clear-groups millrace run --ro data -- cat data/file
  lacks "$output" TOPSECRET
  chmod 600 data/file
  run -1 user millrace run --ro data -- cat data/file
  lacks "$output" TOPSECRET
}

@test "staging killed at any step gives the next job the whole dataset" {
  need_user_namespaces
  make_files data/sub 2 1K
  ln data/sub/f00000 data/link
  expected=$(cat data/link data/sub/* | cksum)
  for ((step = 1; ; step++)); do
    rm -rf home/cache
    MILLRACE_FAULT=kill:$step user millrace run -q --ro data -- true && break
    # A child that was about to become the command shares the job's lock until it has exited.
    find . -path './home/cache/jobs/*/lock' -exec flock -w 30 {} true ';'
    equal "$(user millrace run -q --strict --ro data -- sh -c 'cat data/link data/sub/* | cksum')" "$expected"
    equal "$(cached)" data
    equal "$(find home/cache/jobs home/cache/trash -mindepth 1)" ""
  done
  ((step > 25))
}

@test "an interrupted stage-in keeps what it had copied" {
  need_user_namespaces
  make_files data 3000 1K
  user_exec millrace run --bandwidth 1M --ro data -- true 3>&- &
  has_progress() { [[ $(stat -c %s home/cache/trees/*/built) -gt 60000 ]]; }
  await 30 has_progress
  kill -KILL $!
  wait $! || true
  equal "$(user millrace run -q --ro data -- sh -c 'cat data/* | cksum')" "$(cat data/* | cksum)"
  (($(figure copied_files) < 2500))
}

@test "a file that changes while it is staged is never seen torn" {
  need_sandbox
  make_files src 300 1K
  head -c 2M /dev/zero >src/big
  # The other client rewrites the file while this one is part of the way through it.
  on_gluster "cp -r src two/data
    millrace run --bandwidth 1M --ro one/data -- sh -c 'tr -d x <one/data/big | wc -c' >result &
    sleep 1.5
    head -c 2M /dev/zero | tr '\0' x | dd of=two/data/big bs=1M conv=notrunc iflag=fullblock status=none
    wait \$!"
  equal "$(<result)" 0
}

@test "a job sees what another client wrote a moment before it started" {
  need_sandbox
  on_gluster "mkdir two/data
    for word in one two six; do
      echo \$word >two/data/file
      millrace run -q --ro one/data -- cat one/data/file >>result
    done"
  equal "$(xargs <result)" "one two six"
}

@test "a directory with other things in it, or a newer format, is not taken for a cache" {
  user mkdir -p home/cache
  echo precious >home/cache/thesis
  run -1 user millrace cache list
  has "$output" "holds thesis and is no millrace cache"
  equal "$(stat -c %a home/cache)" 755
  touch home/cache/millrace-cache-2
  run -1 user millrace cache list
  has "$output" "a newer millrace wrote the cache"
}

@test "a tree gives nothing to another path whose dataset has the same name" {
  need_user_namespaces
  make_files data 3 1K
  user millrace cache warm data
  sed -i "s|$T/data|$T/other|" home/cache/trees/*/tree.json
  user millrace run --ro data -- true
  equal "$(figure copied_files)" 3
}
