# A call of each core operation fails; see ../torture/sweep.py. By default a few calls are drawn, and
# with FAULT_STRIDE=1 each has its turn. FAULT_KINDS chooses among the kinds.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/torture

scenario() {
  start_in_memory grace=0
  export FAIL_LIBRARY=$MILLRACE_BUILD/tests/torture/libfail.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0
  # shellcheck disable=SC2086 # They are words.
  driver sweep "$1" "${FAULT_STRIDE:-150}" ${FAULT_KINDS:-eio estale enospc edquot short enomem}
}

@test "archive" { summarised archive; }
@test "release" { summarised release; }
@test "restore" { summarised restore; }
@test "compaction" { summarised compaction; }
@test "recover" { summarised recover; }
@test "undelete" { summarised undelete; }
@test "copy" { summarised copy; }
@test "staging" { summarised staging; }
@test "write-back" { summarised write-back; }
@test "write-back takes no stale name for a missing one" { FAULT_STRIDE=1 FAULT_KINDS=stale-look summarised write-back; }
@test "release does not guess a file system's type" { FAULT_STRIDE=1 FAULT_KINDS=no-type summarised release; }
@test "write-back does not guess a file system's type" { FAULT_STRIDE=1 FAULT_KINDS=no-type summarised write-back; }
