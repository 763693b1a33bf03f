#!/usr/bin/env bats
# The adapter's own declarations, against the headers in /usr/include or in $LUSTRE_TREE.

load ../lib/common

setup() {
  ADAPTER=$REPO/src/fs/lustre
  INCLUDE=${LUSTRE_TREE:-}/usr/include
}

need_headers() {
  [[ -e $INCLUDE/lustre/lustreapi.h ]] || skip "Lustre's headers are not in $INCLUDE"
}

is_declared() { grep -qrw "$1" "$INCLUDE"/{,linux/}lustre; }

# compile SRC: what a release lacks is given a type that agrees with any, if we take it as optional.
compile() {
  local name options=()
  for name in OS_STATFS_NOCREATE LU_PCC_READONLY PCC_DETACH_FL_UNCACHE; do
    ! is_declared $name || options+=("-D${name}_KNOWN")
  done
  for name in $(cat "$ADAPTER"/*_api.h | tr -d '\\\n' | sed 's/X(/\n/g' | awk -F, '/, *true\)/ { print $2 }'); do
    is_declared "llapi_$name" || options+=("-Dllapi_$name=(void (*)(void))0")
  done
  cc -fsyntax-only -D_GNU_SOURCE -Werror=cast-function-type -I "$1" -isystem "$INCLUDE" "${options[@]}" \
    "$BATS_TEST_DIRNAME/abi.c"
}

@test "functions, structures and constants agree with Lustre's headers" {
  need_headers
  compile "$REPO/src"
}

@test "a wrong parameter, member or constant is noticed" {
  need_headers
  cp -r "$REPO/src" "$BATS_TEST_TMPDIR"
  sed -i 's/(int, uint64_t, uint64_t, uint32_t)/(int, uint32_t, uint64_t, uint32_t)/; s/uint32_t count;/uint16_t count;/
    s/LLAPI_PROGRESS_RUNNING = 2/LLAPI_PROGRESS_RUNNING = 3/' "$BATS_TEST_TMPDIR/src/fs/lustre/hsm_api.h"
  run ! compile "$BATS_TEST_TMPDIR/src"
  has "$output" cast-function-type
  has "$output" 'failed: "LLAPI_PROGRESS_RUNNING'
  has "$output" 'failed: "sizeof(((struct llapi_user_request'
}

@test "the check names every list, structure and constant that is declared" {
  local declared
  declared=$(grep -ohP '\bLLAPI_\w+(?= =|\(X\)| 0x)|(?<!enum )\bllapi_\w+(?= \{)' "$ADAPTER"/{*_api,llapi}.h)
  has "$declared" llapi_fid
  equal "$(grep -vxFf <(grep -oE '\w+' "$BATS_TEST_DIRNAME/abi.c") <<<"$declared")" ""
}
