#!/usr/bin/env bats
# From backup to HSM with no recopy, and namespaces that are back before their data.

load ../lib/lustre_hsm

become_hsm() {
  configure 'lustre { hsm = yes }'
  daemon_start
}

fid_of() { lfs path2fid "$1" | tr -d '[]'; }

@test "a backup leaves Lustre's flags alone, and undelete and recover bring it back" {
  make_awkward_tree "$TREE/d"
  back_up
  millrace archive -q
  equal "$(hsm_flags "$TREE/d/first")" ''
  describe "$TREE/d" >before
  mv "$TREE/d" "$TREE/e"
  equal "$(count archived archive)" 0
  rm -r "$TREE/e"
  millrace undelete -q "$TREE/e"
  diff -a before <(describe "$TREE2/e")
  recovered
  contents back/e | diff -a - <(contents "$TREE/e")
}

@test "link makes millrace's own backups releasable, but not a changed file" {
  local without
  make_files in 3 10K
  cp -r in "$TREE/d"
  cp -r in "$TREE/dMILLRACE_LUSTRE_2_15=1"
  back_up
  millrace archive -q
  packs >before
  refused 'takes a file and its copy' millrace link "$TREE"
  become_hsm
  for without in '' MILLRACE_LUSTRE_2_15=1; do
    flip "$TREE/d$without/f00000" 5
    touch -r "$TREE/d$without/f00001" "$TREE/d$without/f00000"
    refused 'f00000: it has changed' env $without millrace link "$TREE/d$without"
    refused 'not permitted' lfs hsm_release "$TREE/d$without/f00000"
    lfs hsm_release "$TREE/d$without"/f0000[12]
    cmp in/f00002 "$TREE2/d$without/f00002"
  done
  packs | diff before -
}

@test "link refuses a stale copy, and a file that is linked can be released" {
  manage
  mkdir copies
  echo old >copies/f
  echo new >"$TREE/f"
  touch -r copies/f "$TREE/f"
  refused 'not tied' millrace link "$TREE/f" copies/f
  refused 'not permitted' lfs hsm_release "$TREE/f"
  echo new >copies/g
  equal "$(count linked link "$TREE/f" copies/g)" 1
  lfs hsm_release "$TREE/f"
  equal "$(cat "$TREE2/f")" new

  lfs hsm_release "$TREE/f"
  echo bad >copies/g
  run ! cat "$TREE2/f"
  lacks "$output" bad
}

@test "link finds robinhood's and lhsmtool_posix's copies by FID, and names each file that has none" {
  manage
  mkdir -p "$TREE/d" old/d old/0004/0000
  local name
  for name in 'a b' posix stale none zipped; do echo "$name" >"$TREE/d/$name"; done
  cp "$TREE/d/a b" "old/d/a_b__$(fid_of "$TREE/d/a b")"
  cp "$TREE/d/posix" "old/0004/0000/$(fid_of "$TREE/d/posix")"
  echo layout >"old/0004/0000/$(fid_of "$TREE/d/posix").lov"
  echo STALE >"old/d/stale__$(fid_of "$TREE/d/stale")"
  echo zipped | gzip >"old/d/zipped__$(fid_of "$TREE/d/zipped")z"
  run -1 --separate-stderr millrace link --json --by-fid "$TREE" old
  equal "$(jq -c '[.linked, .failed]' <<<"$output")" '[2,3]'
  # shellcheck disable=SC2154 # run sets it.
  has "$stderr" "d/none: $T/old has no uncompressed copy"
  has "$stderr" 'd/stale: it is not tied'
  lfs hsm_release "$TREE/d/a b" "$TREE/d/posix"
  refused 'not permitted' lfs hsm_release "$TREE/d/stale"
  equal "$(cat "$TREE2/d/a b" "$TREE2/d/posix")" $'a b\nposix'
  equal "$(find ark -path '*packs/*' -type f)" ''
}

@test "undelete makes released files, which outlive expire" {
  manage keep=0
  make_awkward_tree "$TREE/d"
  millrace archive -q
  describe "$TREE/d" >before
  rm -r "$TREE/d"
  refused 'must be in the tree' millrace undelete --released --to elsewhere "$TREE/d"
  equal "$(count bytes_read undelete --released "$TREE/d")" 0
  equal "$(hsm_flags "$TREE/d/first")" 'released exists archived'
  equal "$(count bytes_copied archive)" 0
  millrace expire -q
  equal "$(hsm_flags "$TREE/d/first")" 'released exists archived'
  diff -a before <(describe "$TREE2/d")
}

@test "recover makes a released tree, which takes the archive over" {
  mkdir fs
  echo one >fs/one
  chown -R root: "$T"
  start
  millrace archive -q
  mv home old
  refused 'hsm = yes' millrace recover --released --archive ark "$TREE"
  install -D -m 644 <(echo 'lustre { hsm = yes }') home/millrace.conf
  millrace recover -q --released --archive ark "$TREE"
  equal "$(hsm_flags "$TREE/one")" 'released exists archived'
  MILLRACE_HOME=$T/old refused 'another writer' millrace expire
  configure 'feed { follow = no }'
  daemon_start
  equal "$(cat "$TREE2/one")" one
}

@test "import makes released files, and checks each original when it is read" {
  manage
  mkdir -p plain/sub
  echo one >plain/one
  echo two >plain/sub/two
  chown 1234 plain/one
  equal "$(millrace import --json --released plain | jq .imported)" 2
  equal "$(hsm_flags "$TREE/one") $(stat -c '%u %s' "$TREE/one")" 'released exists archived 1234 4'
  equal "$(state_of "$TREE/one")" released
  equal "$(millrace import --json --released plain | jq .imported)" 0
  equal "$(cat "$TREE2/one")" one
  echo TWO >plain/sub/two
  run ! cat "$TREE2/sub/two"
  lacks "$output" TWO
  refused 'another file is in its place' millrace import --released plain
}
