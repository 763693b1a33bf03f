load ../lib/cli

setup() {
  enter_scratch
  mkdir home etc
  : >home/millrace.conf
  export SLURM_CONF=$T/etc/slurm.conf
}

@test "install keeps the site's files, and can be repeated" {
  echo '-- site policy' >etc/job_submit.lua
  echo '-- lfsccm' >etc/burst_buffer.lua
  echo 'required other.so' >etc/plugstack.conf
  millrace slurm install
  run -0 millrace slurm install
  equal "$(grep -v '^#' <<<"$output" | xargs)" "BurstBufferType=burst_buffer/lua JobSubmitPlugins=lua"
  equal "$(cat etc/job_submit.site.lua etc/burst_buffer.lua.before-millrace)" $'-- site policy\n-- lfsccm'
  equal "$(cut -d ' ' -f 1,2 etc/plugstack.conf)" "optional $TOP/bin/spank_millrace.so
required other.so"
  has "$(<etc/burst_buffer.conf)" Directive=PCC
}

@test "the shims work in Lua 5.1 to 5.4, with the signatures of Slurm 21.08 to 26.05" {
  cp "$REPO/tests/lib/site_submit.lua" etc/job_submit.lua
  millrace slurm install
  for version in 5.1 5.2 5.3 5.4; do
    "lua$version" "$REPO/tests/lib/shims.lua" "$T/etc" "$T"
  done
}

@test "the hooks that block slurmctld start nothing and look at no path of the job" {
  millrace slurm install
  printf '#!/bin/sh\n#PCC --path=/the-dataset/*,relative --mode=ro\n' >job.sh
  strace -f -o trace -e trace=%file,%network,%process lua5.1 "$REPO/bench/hooks.lua" etc job.sh paths 1
  has "$(<paths)" MILLRACE_JOB_7=7
  equal "$(grep -cE 'the-dataset|relative|socket|clone|fork' trace)" 0
}

@test "lfsccm.conf is read as people save it, and its errors name the line" {
  printf '\xef\xbb\xbf# caches\r\nNodeName=gpu[08-10] rwid=1\troid=2\r\n\r\nnodename=login RWID=3 # one\r\n' >etc/lfsccm.conf
  has "$(millrace slurm install)" "only the 4 nodes in $T/etc/lfsccm.conf"
  echo 'NodeName=gpu11 rwid=x' >>etc/lfsccm.conf
  run -2 millraced --check
  has "$output" "lfsccm.conf:5: rwid=x is not a number"
}

@test "--check says when there is no configuration to check" {
  run -0 millraced --check
  equal "$output" ""
  rm home/millrace.conf
  has "$(millraced --check 2>&1)" "so the defaults apply"
}

@test "the example configuration is sound, and a slip is named with its place" {
  install -m 644 "$REPO/examples/millrace.conf" example.conf
  millraced -c example.conf --check
  printf 'cache {\n  sise = 1G;\n}\n' >home/millrace.conf
  run -2 millrace cache list
  has "$output" "millrace.conf:2:3: there is no setting 'sise'; did you mean 'size'?"
}

@test "the daemon refuses a configuration that others can change" {
  chmod 666 home/millrace.conf
  run -2 millraced manager
  has "$output" "others can change $T/home/millrace.conf"
}

@test "the node daemon refuses a cache or a worker that others own or can replace" {
  need_root
  install -d -o "$USER_ID" home/cache
  run -1 millraced node
  has "$output" "belongs to uid $USER_ID"
  chown root home/cache
  chmod 777 home
  run -1 millraced node
  has "$output" "anyone could replace $T/home/cache"
  cp "$TOP"/bin/millrace{d,-worker} .
  chmod 777 millrace-worker
  run -1 ./millraced node
  has "$output" "others than root can change $T/millrace-worker"
}

@test "a manager without root is told what to set" {
  mkdir -m 555 shut
  echo "manager { state_directory = $T/shut/state }" >home/millrace.conf
  run -1 user millraced manager
  has "$output" "Permission denied; without root, set manager { state_directory }"
}

@test "the manager refuses a socket in a directory that others can write to" {
  need_sandbox
  mkdir -m 777 open
  echo "manager { socket = $T/open/socket }" >home/millrace.conf
  run -1 unshare --net sh -c 'ip link set lo up; exec millraced manager'
  has "$output" "others can write to $T/open"
}
