#!/usr/bin/env bats
# lhsmtool_millrace, alone and beside lhsmtool_posix.

load ../lib/lustre_plain

@test "it archives, restores and removes, in the places that lhsmtool_posix uses" {
  head -c 5000000 /dev/urandom >big
  lfs setstripe -c 2 -S 128K "$TREE/big"
  cat big >"$TREE/big"
  mkdir "$TREE/sub"
  : >"$TREE/sub/"$'odd\n name'
  setfattr -n user.colour -v blue "$TREE/big"
  chown 12345:54321 "$TREE/big"
  touch -d '2001-02-03 04:05:06' "$TREE/big"
  tool_start lhsmtool_millrace
  shelve "$TREE"/{big,sub/odd*}

  copy=$(copy_of "$TREE/big" v1)
  cmp big "$copy"
  equal "$(stat -c '%u:%g %a %Y' "$copy")" "$(stat -c '%u:%g %a %Y' "$TREE/big")"
  equal "$(getfattr --only-values -n user.colour "$copy")" blue
  await "$PATIENCE" test -L "hsm/shadow/${TREE#"$LUSTRE"/}/big"
  equal "$(realpath "hsm/shadow/${TREE#"$LUSTRE"/}/big")" "$T/$copy"
  cmp big "$TREE2/big"
  cmp /dev/null "$TREE2"/sub/odd*
  equal "$(lfs getstripe -c "$TREE/big") $(lfs getstripe -S "$TREE/big")" '2 131072'

  # A copy in the other format is stale from then on.
  tool_stop
  tool_start lhsmtool_millrace --archive-format=v2 --no-attr --no_xattr
  echo more | tee -a big >>"$TREE/big"
  shelve "$TREE/big"
  [[ ! -e $copy && ! -e $copy.lov ]]
  copy=$(copy_of "$TREE/big" v2)
  equal "$(stat -c '%u %a' "$copy") $(getfattr -d "$copy")" '0 600 '
  cmp big "$TREE2/big"
  lfs hsm_remove "$TREE/big"
  await_hsm_flags "$TREE/big" ''
  [[ ! -e $copy && ! -e $copy.lov ]]
  tool_stop
}

@test "a truncated, damaged or missing copy gives an error, and the file stays released" {
  head -c 100000 /dev/urandom >data
  for name in short damaged missing; do cp data "$TREE/$name"; done
  tool_start lhsmtool_millrace
  shelve "$TREE"/{short,damaged,missing}
  truncate -s 1000 "$(copy_of "$TREE/short" v1)"
  printf 'not this' | dd of="$(copy_of "$TREE/damaged" v1)" bs=1 seek=5000 conv=notrunc status=none
  rm "$(copy_of "$TREE/missing" v1)"
  for name in short damaged missing; do
    refused 'No data available' cat "$TREE2/$name"
    equal "$(hsm_flags "$TREE/$name") $(stat -c %s "$TREE/$name")" 'released exists archived 100000'
    cat data >"$(copy_of "$TREE/$name" v1)"
    cmp data "$TREE2/$name"
  done
  await "$PATIENCE" grep -q 'its copy is damaged: its 1000 bytes' tool.log
  await "$PATIENCE" grep -q 'its copy is damaged: its 100000 bytes' tool.log
  await "$PATIENCE" grep -q 'the archive has no copy of it' tool.log
}

@test "an archive without attributes keeps its checksums beside the copies" {
  mkdir hsm
  mount -t ramfs none hsm || skip "it cannot mount a ramfs"
  echo intact >"$TREE/file"
  tool_start lhsmtool_millrace
  shelve "$TREE/file"
  copy=$(copy_of "$TREE/file" v1)
  echo rotten >"$copy"
  touch -r "$TREE/file" "$copy"
  refused 'No data available' cat "$TREE2/file"
  # As lhsmtool_posix would replace it.
  echo second >"$copy.new"
  mv "$copy.new" "$copy"
  [[ -s $copy.sum ]]
  equal "$(cat "$TREE2/file")" second
}

@test "holes stay holes" {
  printf start >"$TREE/sparse"
  printf middle | dd of="$TREE/sparse" bs=1 seek=$((20 << 20 | 123)) conv=notrunc status=none
  truncate -s 50000001 "$TREE/sparse"
  cp "$TREE/sparse" .
  tool_start lhsmtool_millrace
  shelve "$TREE/sparse"
  (($(stat -c %b "$(copy_of "$TREE/sparse" v1)") < 100))
  cmp sparse "$TREE2/sparse"
  (($(stat -c %b "$TREE2/sparse") < 10000))
}

@test "a file may be truncated while it is released, but a touch excuses no short copy" {
  head -c 100000 /dev/urandom >data
  for name in {summed,bare}-{0,1000,200000} bare-touched; do
    cp data "$TREE/$name"
    touch -d yesterday "$TREE/$name"
  done
  tool_start lhsmtool_millrace
  shelve "$TREE"/*
  for file in "$TREE"/bare-*; do strip_checksum "$(copy_of "$file" v1)"; done
  for name in {summed,bare}-{0,1000,200000}; do
    cp data want
    truncate -s "${name#*-}" want "$TREE2/$name"
    cmp want "$TREE/$name"
  done
  copy=$(copy_of "$TREE/bare-touched" v1)
  truncate -s 1000 "$copy"
  touch -d yesterday "$copy"
  touch "$TREE/bare-touched"
  refused 'No data available' cat "$TREE2/bare-touched"
  await "$PATIENCE" grep -q 'it has 100000 bytes, but its copy has 1000' tool.log
}

@test "it reports progress, and a cancelled or changed archive leaves no copy" {
  head -c 20M /dev/urandom >"$TREE/slow"
  tool_start lhsmtool_millrace --bandwidth 256k --chunk-size 64k --update-interval 0
  lfs hsm_archive "$TREE/slow"
  await "$PATIENCE" has_progress "$TREE/slow"
  lfs hsm_cancel "$TREE/slow"
  await "$PATIENCE" grep -q 'archive .*cancelled' tool.log
  lacks "$(hsm_flags "$TREE/slow")" archived
  equal "$(find hsm -type f)" ''

  await "$PATIENCE" is_idle "$TREE/slow"
  lfs hsm_archive "$TREE/slow"
  await "$PATIENCE" has_progress "$TREE/slow"
  truncate -s 1000 "$TREE2/slow"
  await "$PATIENCE" grep -q 'archive .*shrank' tool.log
  lacks "$(hsm_flags "$TREE/slow")" archived
  equal "$(find hsm -type f)" ''
}

@test "the next copytool finishes what a killed or stopped one began" {
  head -c 4M /dev/urandom >data
  for signal in KILL TERM; do
    cp data "$TREE/$signal"
    tool_start lhsmtool_millrace --bandwidth 64k --chunk-size 16k --update-interval 0
    lfs hsm_archive "$TREE/$signal"
    await "$PATIENCE" has_progress "$TREE/$signal"
    kill -$signal "$TOOL"
    wait "$TOOL" || equal $signal KILL
    tool_start lhsmtool_millrace
    await_hsm_flags "$TREE/$signal" 'exists archived'
    cmp data "$(copy_of "$TREE/$signal" v1)"
    tool_stop
  done
  equal "$(find hsm -name '*_draft')" ''
}

@test "it serves again after the coordinator has been stopped" {
  needs_own_servers
  echo data >"$TREE/file"
  tool_start lhsmtool_millrace
  switch_coordinator shutdown
  await "$PATIENCE" grep -q 'coordinator is not running' tool.log
  switch_coordinator enabled
  shelve "$TREE/file"
  equal "$(cat "$TREE2/file")" data
}

@test "it serves again after the MDT has been restarted" {
  needs_real_lustre
  needs_servers
  echo data >"$TREE/file"
  tool_start lhsmtool_millrace
  shelve "$TREE/file"
  restart_mdt
  equal "$(cat "$TREE2/file")" data
}

@test "a full archive fails the request, and the file cannot be released" {
  mkdir hsm
  mount -t tmpfs -o size=64k none hsm || skip "it cannot mount a tmpfs"
  head -c 1M /dev/urandom >"$TREE/file"
  tool_start lhsmtool_millrace --abort-on-error
  lfs hsm_archive "$TREE/file"
  status=0
  wait "$TOOL" || status=$?
  equal "$status $(find hsm -type f)" '1 '
  has "$(<tool.log)" 'No space left on device'
  refused 'not permitted' lfs hsm_release "$TREE/file"
}

@test "a dry run archives nothing, and does not say that it did" {
  echo data >"$TREE/file"
  tool_start lhsmtool_millrace --dry-run
  lfs hsm_archive "$TREE/file"
  await "$PATIENCE" grep -q 'this is a dry run' tool.log
  refused 'not permitted' lfs hsm_release "$TREE/file"
  equal "$(ls hsm)" ''
}

@test "it imports files, trees and FIDs, and rebinds, and replaces nothing" {
  mkdir -p hsm/in/sub
  echo one >hsm/in/one
  echo two >hsm/in/sub/two
  ln -s one hsm/in/link
  chown 12345 hsm/in/one
  offline=(lhsmtool_millrace -q --hsm_root hsm -A 1)
  refused 'in/link: it is not a regular file' "${offline[@]}" --import in/ "$TREE" "$LUSTRE"
  equal "$(hsm_flags "$TREE/in/sub/two") $(stat -c %u "$TREE/in/one")" 'released exists archived 12345'
  refused exists "${offline[@]}" --import in/sub/two "$TREE/in/one" "$LUSTRE"
  refused 'leaves the archive' "${offline[@]}" --import ../hsm/in/one "$TREE/out" "$LUSTRE"
  "${offline[@]}" --dry-run --import in/one "$TREE/out" "$LUSTRE"
  [[ ! -e $TREE/out ]]

  fid=$(lfs path2fid "$TREE/in/one")
  refused 'still exists' "${offline[@]}" --import "$fid" "$TREE/again" "$LUSTRE"
  rm "$TREE/in/one"
  "${offline[@]}" --import "$fid" "$TREE/again" "$LUSTRE"

  "${offline[@]}" --import in/sub/two "$TREE/heir" "$LUSTRE"
  heir=$(lfs path2fid "$TREE/heir")
  refused 'already has' "${offline[@]}" --rebind "$fid" "$heir" "$LUSTRE"
  rm "$(copy_of "$TREE/heir" v1)"
  printf '# old new\n\n0x1:0x2:0x0 %s\n%s %s\n' "$heir" "$fid" "$heir" >list
  refused "list:3: '0x1:0x2:0x0' is not a file's FID" "${offline[@]}" --rebind list "$LUSTRE"

  tool_start lhsmtool_millrace
  equal "$(cat "$TREE2"/{in/sub/two,again,heir} | xargs)" 'two one one'
}

@test "it converts an archive, and finds its highest sequence" {
  v1=hsm/0004/0000/0401/0000/0002/0000/0x200000401:0x4:0x0 v2=hsm/0405/0x200000401:0x4:0x0
  mkdir -p "${v1%/*}" hsm/{0403,shadow}
  echo data >$v1
  echo stripes >$v1.lov
  echo other >hsm/0403/0x240000402:0x1:0x0
  before=$(find hsm -name '0x2000*' | sort)
  equal "$(lhsmtool_millrace -p hsm --max-sequence "$FSNAME")" 'max_sequence: 0x240000402'
  printf 'archive_path: "%s"\narchive_format: v1\n' "$T/hsm" >config.yaml
  lhsmtool_millrace -q -C config.yaml --archive-upgrade=v2
  equal "$(cat $v2 $v2.lov | xargs) $(cd hsm && echo *)" 'data stripes 0403 0405 shadow'
  lhsmtool_millrace -q -p hsm -U v1
  equal "$(find hsm -name '0x2000*' | sort)" "$before"
  mkdir hsm/0405
  echo stale >$v2
  refused 'has both' lhsmtool_millrace -q -p hsm -U v2
  equal "$(cat $v1 $v1.lov $v2 | xargs)" 'data stripes stale'
}

@test "as a daemon it returns once it is registered, or says why it is not" {
  mkdir hsm
  refused 'is not on Lustre' lhsmtool_millrace --daemon -p hsm "$T"
  lhsmtool_millrace --daemon --pid-file pid -p hsm -A 2 -A 7 -A 2 "$LUSTRE" 2>tool.log 3>&-
  SPAWNED+=("$(<pid)")
  run -0 lhsmtool_millrace --daemon --pid-file pid -p hsm "$LUSTRE" 3>&-
  has "$output" "another copytool is running"
  equal "$(<pid)" "${SPAWNED[-1]}"
  echo data >"$TREE/file"
  lfs hsm_archive --archive 7 "$TREE/file"
  await_hsm_flags "$TREE/file" 'exists archived'
  kill "$(<pid)"
  await "$PATIENCE" has_no_agent
  # A kill in the midst of its leak check can leave a report.
  await "$PATIENCE" test ! -e "/proc/$(<pid)/exe"
}

@test "it names what is wrong with its command line, and its man page has every option" {
  mkdir hsm
  echo '[' >bad.yaml
  while IFS='|' read -r words part; do
    # shellcheck disable=SC2086 # They are words.
    run -2 lhsmtool_millrace $words
    has "$output" "$part"
  done <<'CASES'
/mnt|--hsm-root
-p hsm|mount point
-p hsm -A x /mnt|--archive: 'x'
-p hsm -F v3 /mnt|use v1 or v2
-p hsm -b fast /mnt|--bandwidth
-p hsm -c 0 /mnt|--chunk-size
-p hsm --import /a /b /mnt|relative
-C bad.yaml /mnt|bad.yaml: line
--colour|no option --colour
CASES
  refused 'cannot open the archive absent' lhsmtool_millrace -p absent "$LUSTRE"
  page=$(sed 's/\\-/-/g' "$REPO/man/lhsmtool_millrace.8")
  for option in $(lhsmtool_millrace --help | grep -oE -- '--[a-z][a-z-]+'); do has "$page" "$option"; done
}

@test "it and lhsmtool_posix each restore what the other archived, with its striping" {
  needs_lhsmtool_posix
  head -c 1500000 /dev/urandom >data
  for format in $POSIX_FORMATS; do
    for pair in 'lhsmtool_posix lhsmtool_millrace' 'lhsmtool_millrace lhsmtool_posix'; do
      name=$format-${pair% *}
      lfs setstripe -c 2 -S 128K "$TREE/$name"
      lfs setstripe -E 1M -c 1 -E eof -c 2 "$TREE/$name-composite"
      tee "$TREE/$name" <data >"$TREE/$name-composite"
      tool_start "${pair% *}" "$(format_option "$format")"
      shelve "$TREE/$name"*
      tool_stop
      tool_start "${pair#* }" "$(format_option "$format")"
      cmp data "$TREE2/$name"
      cmp data "$TREE2/$name-composite"
      equal "$(lfs getstripe -c "$TREE/$name") $(lfs getstripe -S "$TREE/$name")" '2 131072'
      equal "$(lfs getstripe --component-count "$TREE/$name-composite")" 2
      tool_stop
    done
  done
}

@test "a copy that lhsmtool_posix replaced loses its checksum, and is checked by its size" {
  needs_lhsmtool_posix
  echo first >"$TREE/file"
  tool_start lhsmtool_millrace
  shelve "$TREE/file"
  tool_stop
  tool_start lhsmtool_posix
  echo again >"$TREE/file"
  shelve "$TREE/file"
  tool_stop
  tool_start lhsmtool_millrace
  equal "$(cat "$TREE2/file")" again
  lfs hsm_release "$TREE/file"
  truncate -s 2 "$(copy_of "$TREE/file" v1)"
  refused 'No data available' cat "$TREE2/file"
}

@test "a restore that names another id than the file's is refused, as that copy is stale" {
  echo data >"$TREE/f"
  tool_start lhsmtool_millrace
  lfs hsm_archive --archive 2 "$TREE/f"
  await_hsm_flags "$TREE/f" 'exists archived'
  lfs hsm_release "$TREE/f"
  restore_from 1 "$TREE/f"
  await "$PATIENCE" grep -q "released to the archive id 2, so a copy under 1 would be stale" tool.log
  equal "$(hsm_flags "$TREE/f")" 'released exists archived'
}

@test "an archive or a pid file that another user has planted is refused" {
  mkdir -m 1777 open
  mkdir hsm
  user mkdir open/theirs
  for options in "--hsm-root=$T/open/theirs" "--hsm-root=$T/hsm --pid-file=$T/open/theirs/pid"; do
    # shellcheck disable=SC2086 # They are words.
    run -1 timeout 60 lhsmtool_millrace $options "$LUSTRE"
    has "$output" "any user could have put it there"
  done
}
