# The set-up of the suites that use an archive: a tree in ./fs, and its archive in ./ark.

# shellcheck source=tests/lib/cli.bash
source "${BASH_SOURCE[0]%/*}/cli.bash"

# start [NAME=VALUE...]: configures them, with these settings. RUNNER=user does without root.
start() {
  mkdir -p fs
  [[ -z ${RUNNER:-} ]] || give_to_user fs
  ${RUNNER:-} millrace init fs --archive "${ARCHIVE_URL:-ark}" "${@/#/--set=}" >/dev/null
}

# count FIGURE ARGUMENT...: that figure of a command, which must succeed.
count() {
  local report
  report=$(${RUNNER:-} millrace "${@:2}" --json) || return
  jq ".$1" <<<"$report"
}

state_of() { ${RUNNER:-} millrace state --json "$@" | jq -r '[.files[].state] | unique | join(" ")'; }
copy_of() { millrace state --json "$1" | jq -r '.files[0].copy'; }
packs() { find ark/packs -type f | sort; }
manifests() { find ark/manifests -type f | sort; }
names_in() (cd "$1" && echo *)
drafts() { find "$@" -name '.millrace-*'; }
now() { date +@%s.%N; }

# recovered [OPTION...]: rebuilds ./back from the archive alone, as another machine would.
recovered() {
  [[ ! -e back ]] || remove_tree back
  rm -rf elsewhere
  MILLRACE_HOME=$T/elsewhere ${RUNNER:-} millrace recover -q --files-only --archive "${ARCHIVE_URL:-ark}" "$@" back
}

# is_recoverable [OPTION...]
is_recoverable() { recovered "$@" && same_trees fs back; }

# flip FILE OFFSET: changes one byte.
flip() {
  local byte
  byte=$(od -An -tu1 -j "$2" -N 1 "$1")
  # shellcheck disable=SC2059 # The format is the byte.
  printf "\\$(printf %o $((byte ^ 1)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# spoil FILE: changes the first byte of its data in its pack, which must hold it uncompressed.
# A header's random id may hold the file's first line too, so all of the data must follow.
spoil() {
  local pack offset
  pack=$(copy_of "$1")
  while IFS=: read -r offset _; do
    if cmp -s -n "$(stat -c %s "$1")" -i "0:$offset" "$1" "$pack"; then
      flip "$pack" "$offset"
      return
    fi
  done < <(grep -abo -F "$(head -n 1 "$1")" "$pack")
  echo "$pack does not hold the data of $1" >&2
  return 1
}

# The settings of a store whose commands keep their objects in ./tape.
command_settings() {
  printf '%s\n' "put_command=install -D -m 600 {file} '$T/tape/{key}'" "get_command=cp '$T/tape/{key}' {file}" \
    "remove_command=rm '$T/tape/{key}'" "list_command=find '$T/tape' -type f -printf '%s %P\\n'"
}

archive_tool() { /usr/bin/python3 "$REPO/tests/lib/archive_tool.py" "$@"; }
