# The API, who may see what through it, and the metrics.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue
load ../lib/api

@test "openapi.yaml is sound, and has just the routes, rights and parameters of the source" {
  api_tool described routes
  run ! api_tool described answer GET /v1/health <<<'{"is_active": true, "new": 1}'
  has "$output" "'new' was unexpected"
}

@test "answers are as openapi.yaml has them" {
  scenario() {
    make_files fs/data 3 1K
    printf '%%include "includes/tmpfs.inc"\ncleanup_rules { rule default { condition { size > 0 } } }\n' >site.conf
    CONFIGURE="policy { file = $T/site.conf }" QUEUE='spare_mover = no' manage
    described POST /v1/feed/wait
    id=$(described POST /v1/tickets -d '{"verb": "archive", "paths": ["data"]}' | jq .id)
    await 30 has_been_walked "$id"
    mover='"mover": {"name": "m", "slots": 1}'
    described POST /v1/movers/renew -d "{$mover, \"leases\": {\"gone\": 0}}"
    for verb in drain resume; do described POST "/v1/movers/$verb" -d "{$mover}"; done
    for target in health ping session status overview nodes jobs reports/gpu space 'space?path=data' space/sums feed \
      policies/cleanup/dry-run queue "tickets/$id"; do
      described GET "/v1/$target"
    done
    described POST /v1/queue/cancel -d "{\"id\": $id}"
    described POST /v1/sign-in-links
    described POST /v1/session -H "Authorization: Bearer $(link_token)"
    millrace policy run cleanup
    equal "$(described GET /v1/policies | jq -c '.policies[] | [.name, .runs[].done]')" '["cleanup",3]'
    cmp <(api /v1/openapi.yaml -w '') "$REPO/src/api/web/openapi.yaml"
  }
  sandboxed
}

@test "lists come in pages that miss and repeat nothing, and a bad parameter is named" {
  scenario() {
    make_files fs 7 1K
    touch fs/$'f00002\xff'
    manage
    catch_up
    for name in n{1..5}; do api "/v1/nodes/$name" -X PUT -d '{"gpus": [], "uses": []}'; done
    pages() {
      local page after=
      while [[ $after != null ]]; do
        page=$(api "$1" -w '' -G -d limit=2 --data-urlencode "after=$after")
        jq -r ".$2[].name" <<<"$page"
        after=$(jq -r .next <<<"$page")
      done
    }
    equal "$(pages /v1/space entries | uniq -u | wc -l)" 8
    equal "$(pages /v1/nodes nodes | xargs)" "n1 n2 n3 n4 n5"
    has "$(api '/v1/space?limit=1001')" "limit must be a number up to 1000"
    has "$(api '/v1/space?path=../home')" "path must be plain"
    has "$(api '/v1/overview?hours=x')" "hours must be a number"
    has "$(api /v1/nodes/n1 -X PUT -d '{}')" "needs the arrays gpus and uses"
  }
  sandboxed
}

@test "a user sees only their own files, and nothing below a directory that they cannot enter" {
  scenario() {
    mkdir -p fs/home/{mine,theirs} fs/closed/mine
    make_files fs/home/mine 2 1K
    make_files fs/home/theirs 3 1M
    give_to_user fs/{home,closed}/mine
    chown -R 60002 fs/home/theirs
    chmod 700 fs/closed
    manage
    catch_up
    export RUNNER=user
    equal "$(described GET /v1/space | jq -r '.entries[].name')" home/mine
    equal "$(described GET '/v1/space?path=home/theirs' | jq -c .entries)" '[]'
    equal "$(described GET '/v1/space/sums?path=home' | jq -c '[.users[].entries]')" '[3]'
    for path in closed closed/mine closed/missing; do
      refused "no directory $path for you" described GET "/v1/space?path=$path"
    done
    refused "only root and SlurmUser" described GET /v1/policies
  }
  sandboxed
}

@test "a user's pages go on inside root's directories, and their cursor is no name that is hidden from them" {
  scenario() {
    mkdir -p fs/projects/{a,b,c} fs/work fs/drop
    (cd fs/drop && seq -f 'secret%05g' 20002 | xargs touch && touch z)
    give_to_user fs/projects/* fs/work fs/drop/z
    chown 60002 fs/drop
    chmod 711 fs/drop
    manage
    catch_up
    export RUNNER=user
    equal "$(described GET '/v1/space?path=drop' | jq -c '[.entries[].name, .next]')" '["z",null]'
    page=$(described GET '/v1/space?limit=2')
    equal "$(jq -r '.entries[].name' <<<"$page" | xargs)" "projects/a projects/b"
    equal "$(described GET "/v1/space?after=$(jq -r .next <<<"$page")" | jq -r '.entries[].name' | xargs)" "projects/c work"
    for after in drop/a missing/a work/a ../a /; do described GET "/v1/space?after=$after" >>others; done
    lacks "$(<others)" drop/
  }
  sandboxed
}

@test "a link signs in once, and its session only looks, as its user, until it is ended" {
  scenario() {
    manage
    has "$(portal '' /v1/queue)" " 401"
    has "$(portal '' /v1/health)" " 200"
    link=$(RUNNER=user link_token)
    has "$(portal "$link" /v1/queue)" " 401"
    token=$(portal "$link" /v1/session -X POST -w '' | jq -r .token)
    has "$(portal "$link" /v1/session -X POST)" "has been used"
    equal "$(portal "$token" /v1/session -w '' | jq -c '[.uid, .is_privileged]')" "[$USER_ID,false]"
    has "$(portal "$token" /v1/feed)" " 403"
    has "$(portal "$(session_token)" /v1/queue/cancel -X POST)" "good only for looking"
    has "$(portal "$token" /v1/sign-in-links -X POST)" " 403"
    has "$(portal "$token" /v1/tickets -d '{}')" " 413"
    has "$(curl -s -w ' %{http_code}' -H "Authorization: Bearer $token" http://127.0.0.1:7940/v1/queue)" " 401"
    portal "$token" /v1/session -X DELETE
    has "$(portal "$token" /v1/queue)" " 401"
    lacks "$(<manager.log)" "$token"
  }
  sandboxed
}

@test "with a certificate the dashboard speaks TLS, and a key that all can read is refused" {
  scenario() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=manager -days 1 \
      -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem
    CONFIGURE="dashboard { certificate = $T/certificate.pem; key = $T/key.pem }" manage
    export PORTAL=https://127.0.0.1:7942 CURL_CA_BUNDLE=$T/certificate.pem
    has "$(millrace dashboard)" "$PORTAL/#sign-in="
    has "$(portal "$(session_token)" /v1/queue)" " 200"
    chmod 644 key.pem
    refused "is a secret, and open to all" millraced --check
  }
  sandboxed
}

@test "if another has the dashboard's port, the manager goes on, and gives out no link" {
  scenario() {
    /usr/bin/python3 -m http.server --bind 127.0.0.1 7942 &
    await 30 is_listening 7942
    manage
    refused "there is no dashboard" millrace dashboard
    has "$(millrace doctor)" "free its port"
  }
  sandboxed
}

@test "the metrics pass promtool, follow the queue, and are all that their token opens" {
  scenario() {
    make_files fs 3 1K
    (umask 077 && printf '\xef\xbb\xbf0123456789abcdef\r\n' >token)
    CONFIGURE="dashboard { metrics_token_file = $T/token }" manage
    catch_up
    millrace archive -q --no-wait fs
    await 30 metric_is 'traffic_bytes_total{way="archived"}' 3072
    portal 0123456789abcdef /metrics -f -w '' >scraped
    promtool check metrics <scraped
    has "$(portal 0123456789abcdef /v1/overview)" " 401"
    has "$(portal 0123456789abcdeX /metrics)" " 401"
    jq -e '.panels | length > 5' "$REPO/examples/monitoring/grafana.json"
    used=$(grep -ohE '\bmillrace_[a-z_]+' "$REPO"/examples/monitoring/{alerts.yaml,grafana.json} | sort -u)
    (($(wc -l <<<"$used") > 10))
    for name in $used; do has "$(<scraped)" "# TYPE $name "; done
  }
  sandboxed
}

@test "the alert rules fire when they should, and Grafana's queries are PromQL" {
  promtool test rules "$REPO/tests/api/alerts.yaml"
  jq '{groups: [{name: "panels", rules: [.panels[].targets[].expr | {record: "panel", expr: gsub("\\$__rate_interval"; "5m")}]}]}' \
    "$REPO/examples/monitoring/grafana.json" >panels.json
  promtool check rules --lint none panels.json
}

@test "stalled clients on every listener hold up neither root's calls nor health checks" {
  scenario() {
    manage
    for place in 7940 7942; do api_tool stall "$place" 500 >"$place.log" & done
    user /usr/bin/python3 - home/manager.sock 1100 <"$REPO/tests/api/stall.py" >socket.log &
    for place in 7940 7942 socket; do await 60 grep -q stalled "$place.log"; done
    has "$(portal '' /v1/health --max-time 20)" " 200"
    has "$(api /v1/status --max-time 20)" " 200"
  }
  sandboxed
}
