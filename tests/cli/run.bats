load ../lib/cli

# forbidding_namespaces COMMAND...: runs it where no further namespace may be made.
forbidding_namespaces() {
  user unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces
    echo 0 >/proc/sys/user/max_mnt_namespaces; exec setpriv --bounding-set=-all "$@"' sh "$@"
}

@test "the command sees a faithful local copy at the usual path, and keeps its ids" {
  need_user_namespaces
  make_awkward_tree data
  setfacl -R -b -k data
  give_to_user data
  export -f describe
  user millrace run --ro data -- bash -c 'describe data >seen; id -u >uid; findmnt -no FSROOT,OPTIONS data >mount'
  diff -a <(describe data | grep -av ' [0-9]* [0-9]*$') <(grep -av ' [0-9]* [0-9]*$' seen)
  equal "$(<uid)" "$USER_ID"
  has "$(<mount)" "/home/cache/trees/"
  has "$(<mount)" "ro,nosuid,nodev"
}

@test "a read-only view refuses writes, also from a working directory inside it" {
  need_user_namespaces
  mkdir data
  echo x >data/file
  give_to_user data
  cd data
  run -1 user millrace run --ro . -- sh -c 'echo y >>file; touch new'
  has "$output" "Read-only file system"
  equal "$(ls)$(<file)" filex
}

@test "run exits as the command did" {
  run -7 user millrace run -- sh -c 'exit 7'
  run -143 user millrace run -- sh -c 'kill $$'
  run -127 user millrace run -- ./no-such-program
  has "$output" "cannot run ./no-such-program"
  run -7 user env --ignore-signal=CHLD millrace run -- sh -c 'exit 7'
  equal "$(echo piped | user millrace run -- cat)" piped
}

@test "a missing input gives a warning, and the other paths are staged" {
  need_user_namespaces
  mkdir data
  run -0 user millrace run --ro absent --ro data -- findmnt data
  has "$output" "$T/absent stays on the shared file system: it does not exist"
  [[ ! -e absent ]]
}

@test "a writable directory inside a read-only one works, and does not cool its parent" {
  need_user_namespaces
  mkdir project
  echo in >project/input
  give_to_user project
  for word in one two; do
    user millrace run --rw project/runs/1 --ro project -- sh -c "! touch project/x && echo $word >>project/runs/1/log"
  done
  equal "$(xargs <project/runs/1/log)" "one two"
  equal "$(figure copied_files 1)" 0
}

@test "a path that is not staged shows through the staged directory that holds it" {
  need_user_namespaces
  user mkdir -p home
  echo 'cache { size = 500K }' >home/millrace.conf
  make_files project/large 1 1M
  give_to_user project
  run -0 user millrace run --ro project --rw project/large -- sh -c "ls project/large; touch project/large/new"
  has "$output" f00000
  [[ -e project/large/new ]]
}

@test "single files and patterns are staged, and their neighbours stay shared" {
  need_user_namespaces
  mkdir -p data/sub
  echo x | tee data/{a.h5,b.h5,c.txt,single,sub/d.h5}
  give_to_user data
  mounted="findmnt -rno TARGET | sed -n 's|$T/data/||p' | xargs"
  equal "$(user millrace run -q --ro 'data/*.h5' --rw data/single -- sh -c "echo y >>data/single; touch data/new; $mounted")" \
    "a.h5 b.h5 single"
  equal "$(xargs <data/single)" "x y"
  [[ -e data/new ]]
  echo '#PCC -p data/*.h5 -m ro -r' >job
  equal "$(user millrace run -q --script job -- sh -c "$mounted")" "a.h5 b.h5 sub/d.h5"
}

@test "lfsccm's default mode stages data that the user can only read" {
  need_root
  need_user_namespaces
  make_files data 2 1K
  printf '#!/bin/sh -e\n#PCC --path=data/* -r\nfindmnt -no OPTIONS data\n' >job
  run -0 user millrace run -q --script job
  has "$output" ro,nosuid
}

@test "symlinks that lead out of a dataset are pointed out" {
  mkdir -p data/sub
  ln -s ../file data/sub/inside
  ln -s ../../elsewhere data/sub/outside
  run -0 user millrace cache warm data
  has "$output" "symlinks lead out of it, to data that is not staged (1, such as sub/outside)"
}

@test "a directory that holds the cache stays shared" {
  [[ -z ${SCRATCH_ON:-} ]] || skip "the cache is on another file system"
  run -0 user millrace run --rw . -- touch made
  has "$output" "it overlaps the cache"
  [[ -e made ]]
}

@test "without namespaces it warns, exports the local paths, and writes back" {
  need_user_namespaces
  mkdir data out
  echo input >data/file
  echo old >out/log
  give_to_user data out
  cat >job <<'JOB'
case $MILLRACE_PATH_0 in */cache/trees/*) ;; *) exit 9 ;; esac
cp "$MILLRACE_PATH_0/file" "$MILLRACE_PATH_1/result"
cp "$MILLRACE_PATH_0/file" "$MILLRACE_PATH_2/result"
echo new >>"$MILLRACE_PATH_2/log"
if touch "$MILLRACE_PATH_0/new"; then exit 8; fi
chmod u+w "$MILLRACE_PATH_0/file" && echo spoilt >"$MILLRACE_PATH_0/file"
JOB
  run -0 forbidding_namespaces millrace run --ro data --rw work --out out -- sh -e job
  has "$output" "user namespaces are forbidden here"
  equal "$(cat data/file work/result out/result out/log | xargs)" "input input input old new"
  rm -f work/result out/result
  forbidding_namespaces millrace run --ro data --rw work --out out -- sh -e job
  equal "$(<work/result)" input
}

@test "names are bytes, in paths and in reports" {
  need_user_namespaces
  name=$'a b,c:d\n$(touch pwned)\xff\e[31m'
  mkdir "$name" "$name-out"
  echo in >"$name/$name"
  give_to_user .
  user millrace run --ro "$name" --out "$name-out" -- cp "$name/$name" "$name-out/$name"
  equal "$(<"$name-out/$name")" in
  [[ ! -e pwned ]]
  has "$(user millrace cache list)" 'a b,c:d\x0a$(touch pwned)\xff\x1b[31m'
  user millrace jobs --json | jq -e '.jobs[0].paths[0].path | endswith("\uefff\u001b[31m")'
}

@test "run as root keeps true owners" {
  need_mounts
  mkdir data
  echo x >data/file
  chown 123:456 data/file
  equal "$(millrace run -q --rw data -- sh -c 'stat -c %u:%g data/file; echo y >>data/file')" 123:456
  equal "$(stat -c %u:%g:%s data/file)" 123:456:4
}

@test "run refuses bad usage" {
  run -2 user millrace run --ro data
  has "$output" "needs a command"
  run -2 user millrace run --ro data --rw data/ -- true
  has "$output" "two modes"
  run -2 user millrace run --ro data --sync-every 1m -- true
  has "$output" "needs --rw or --out"
}
