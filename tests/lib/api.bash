# For the suites of the API and the dashboard.

api_tool() { /usr/bin/python3 -B "$REPO/tests/api/$1.py" "${@:2}"; }

# described METHOD TARGET [CURL OPTION...]: the manager's answer, which must be as openapi.yaml has it.
described() {
  local answer
  answer=$(${RUNNER:-} curl -sS --fail-with-body --unix-socket "${SOCKET:-home/manager.sock}" -X "$1" "${@:3}" "http://manager$2") ||
    ! echo "$answer" >&2 || return
  api_tool described answer "$1" "$2" <<<"$answer"
}

# portal TOKEN TARGET [CURL OPTION...]: the body and the status from the dashboard's port.
portal() { curl -s -w ' %{http_code}' -H "Authorization: Bearer $1" "${@:3}" "${PORTAL:-http://127.0.0.1:7942}$2"; }

link_token() { ${RUNNER:-} millrace dashboard | sed 's/.*=//'; }
session_token() { portal "$(link_token)" /v1/session -X POST -w '' "$@" | jq -r .token; }

# browse STORY [ARGUMENT...]
browse() { HOME=$T TMPDIR=$T api_tool browser "$1" "$(${RUNNER:-} millrace dashboard)" "${@:2}"; }

# metric NAME: its value, with any labels written as Prometheus has them.
metric() { curl -sf --unix-socket "${SOCKET:-home/manager.sock}" http://manager/metrics | awk -v name="millrace_$1" '$1 == name { print $2 }'; }
metric_is() { [[ $(metric "$1") == "$2" ]]; }
