# For the suites of millrace doctor. It is run through $DOCTOR_RUNNER, if that is set.

# Each finding that is neither ok nor skipped, on a line. All of them must have a fix.
complaints() {
  local report status=0
  report=$(${DOCTOR_RUNNER:-} millrace doctor --json "$@") || status=$?
  jq -er --argjson status "$status" '
    if (.problems > 0) != ($status > 0) then error("status \($status)") else . end |
    [.findings[] | select(.status == "problem" or .status == "warning") |
      "\(.status) \(.check) \(.nodes // [] | join(",")): \(.text): \(.cause // "") => \(.fix // error("no fix"))"] |
    join("\n")' <<<"$report"
}

is_healthy() {
  local said
  said=$(complaints "$@") && equal "$said" ""
}

# finds PATTERN...: each matches a complaint.
finds() {
  local said pattern
  # shellcheck disable=SC2086 # They are words.
  said=$(complaints ${DOCTOR_OPTIONS:-}) || return
  for pattern in "$@"; do
    grep -qE "$pattern" <<<"$said" || ! printf 'nothing matches: %s\nin: %s\n' "$pattern" "$said" || return
  done
}
