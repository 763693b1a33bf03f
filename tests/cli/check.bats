load ../lib/cli

staged() { millrace check --json "$1" | jq -c '[.stage[] | [.path, .mode]]'; }

@test "check explains a script" {
  mkdir data
  printf '#!/bin/bash\n#PCC --path=data --mode=ro\n#PCC -p runs/%%j -m rw --sync-every=10m --strict\n' >job.sh
  run -0 millrace check job.sh
  equal "$output" "ro  $T/data
    line 2: copied to the node, and read-only there
rw  $T/runs/%j
    line 3: copied to the node; changes are written back every 10m00s and at the end; the job fails if it cannot be staged"
  equal "$(millrace check --json job.sh | jq -c .warnings)" "[]"
  equal "$(staged job.sh)" '[["data","ro"],["runs/%j","rw"]]'
  [[ ! -e runs ]]
}

@test "a script with CRLF, a BOM, tabs and upper case reads like a clean one" {
  printf '\xef\xbb\xbf#!/bin/bash\r\n#PCC\t--PATH=/a,"/b c"\t--Mode=READONLY \r\n#pcc -P /d -M Out\t# note\r\n' >job.sh
  equal "$(staged job.sh)" '[["/a","ro"],["/b c","ro"],["/d","out"]]'
}

@test "bad syntax is refused with the line and the cause" {
  printf '#!/bin/bash\n\n#PCC --path=/a --mode=readonyl\n' >job.sh
  run -2 millrace check job.sh
  equal "$output" "millrace: job.sh:3: --mode=readonyl is not a mode; use ro, rw or out"
  iconv -t UTF-16 job.sh >wide.sh
  run -2 millrace check wide.sh
  has "$output" "saved as UTF-16"
  run -2 millrace check /dev/zero
  has "$output" "larger than the limit of 4.0 MiB"
}

@test "what is unwise or unavailable gives a warning" {
  cat >job.sh <<'JOB'
#!/bin/bash
#SBATCH --nodes=2
#PCC --path=absent,$SCRATCH/x,*.h5 --mode=ro
#PCC --path=out --mode=rw
JOB
  run -0 millrace check job.sh
  has "$output" "job.sh:3: $T/absent cannot be staged as things stand: it does not exist"
  has "$output" "job.sh:3: variables such as the one in"
  has "$output" "no file matches"
  has "$output" "job.sh:4: out will stay on the shared file system: with --mode=rw the job's nodes"
  run -0 millrace check -N 1 job.sh
  lacks "$output" "job.sh:4"
}

@test "check explains --archive, and warns of a path that no archive serves" {
  mkdir fs
  millrace init fs --archive ark
  printf '#!/bin/bash\n#PCC -p fs/runs/%%j,elsewhere --ARCHIVE\n' >job.sh
  run -0 millrace check job.sh
  has "$output" "written back, and then your files there are archived"
  equal "$(millrace check --json job.sh | jq -r '.warnings[]')" \
    "job.sh:2: $T/elsewhere will not be archived: it is outside $T/fs"
}

@test "the example job is sound" {
  equal "$(staged "$REPO/examples/train.sh")" '[["/shared/fashion-mnist","ro"],["/shared/runs/42","rw"]]'
}

@test "a second directive on a line is a comment, and is warned of" {
  mkdir a 'b #PCC -p c'
  printf '%s\n' '#!/bin/sh' '#PCC -p a -m ro #PCC is fast' "#PCC -p 'b #PCC -p c' -m ro" >job.sh
  run -0 millrace check job.sh
  lacks "$output" warning
  echo '#PCC -p a -m ro #pcc -p hidden' >>job.sh
  run -0 millrace check job.sh
  has "$output" "job.sh:4: the second #PCC on this line begins a comment"
  lacks "$output" hidden
}
