# What a second user could try against commands and daemons that run as root.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue
load ../lib/api
load ../lib/policy

# Like /tmp or /scratch.
open_to_all() { install -d -m 1777 "$@"; }

@test "security.md lists each command, and just the routes that an ordinary user may call" {
  page=$(<"$REPO/docs/security.md")
  equal "$(grep -oP '`\K(GET|POST|PUT|DELETE) /[^`]*' <<<"$page" | sort -u)" \
    "$(api_tool described rights | sed -nE 's/^(user|anybody) //p' | sort)"
  commands=$(millrace --help | grep -oP '^  \K[a-z]+')
  (($(wc -w <<<"$commands") > 25))
  for command in $commands; do has "$(sed -n '/^## Commands/,/^## /p' <<<"$page")" "\`$command\`"; done
}

@test "each of the manager's routes refuses those whom it is not for, on the socket and the dashboard's port" {
  scenario() {
    manage
    local token count=0 access method path
    token=$(RUNNER=user session_token)
    while read -r access method path; do
      [[ $access != anybody && $path != /v1/node/* ]] || continue
      path=${path//\*/1} count=$((count + 1))
      has "$path $(portal '' "$path" -X "$method")" " 401"
      [[ $access == user && $method == GET ]] || has "$path $(portal "$token" "$path" -X "$method")" " 403"
      [[ $access == user ]] ||
        has "$path $(user curl -s --unix-socket home/manager.sock -X "$method" "http://manager$path")" "may do that, not uid $USER_ID"
    done < <(api_tool described rights)
    ((count > 30))
  }
  sandboxed
}

@test "nothing that a user may ask for names another's job, ticket or file" {
  scenario() {
    make_files fs/TOPSECRET 1 1K
    QUEUE='spare_mover = no' manage
    catch_up
    queued archive fs/TOPSECRET
    api /v1/nodes/n1 -X PUT -d '{"gpus": [{"jobs": [{"id": "TOPSECRET", "uid": 60002}]}], "uses": []}'
    ask_all() {
      for path in $(api_tool described rights | sed -n 's/^user GET //p' | tr '*' 1); do
        "$@" curl -s --unix-socket home/manager.sock "http://manager$path"
      done
    }
    (($(ask_all | grep -c TOPSECRET) >= 4))
    lacks "$(ask_all user)" TOPSECRET
  }
  sandboxed
}

@test "a user's ticket gets no rights by its members, and no other's by its name" {
  scenario() {
    USER_ID=$(id -u nobody)
    make_files fs 1 1K
    QUEUE='spare_mover = no' manage
    ask() { ${RUNNER:-} curl -s --unix-socket home/manager.sock -d "{\"verb\": \"archive\", $1}" http://manager/v1/tickets; }
    local roots id
    roots=$(ask '"paths": [""], "name": "nightly"' | jq .id)
    export RUNNER=user
    has "$(ask '"paths": [""], "awaits_movers": true')" "only root may ask"
    has "$(ask '"files": []')" "only root may ask"
    id=$(ask '"paths": [""], "name": "nightly", "uid": 0, "gid": 0, "reach": "all"' | jq .id)
    ((id > roots))
    await 30 ticket_is "$id" "done"
    equal "$(ticket "$id" 'failures[].error')" "nothing there is yours"
  }
  sandboxed
}

@test "a stub that a user has made gives them nothing, even under the name of the true one" {
  scenario() {
    USER_ID=$(id -u nobody)
    install -d -m 777 fs
    (umask 077 && echo TOPSECRET >fs/secret)
    manage
    millrace archive -q
    millrace release -q --stubs fs
    user ln -s "$(readlink fs/secret)" fs/forged
    refused "it is a copy of a stub" user millrace restore fs/forged
    user mv fs/secret fs/taken
    refused "nothing there is yours" user millrace restore fs/taken
    user mv fs/forged fs/secret
    refused "it is a copy of a stub" user millrace restore fs/secret
    refused "it is a copy of a stub" millrace restore --direct fs
    [[ -L fs/secret ]]
    refused "Permission denied" user cat fs/taken
  }
  sandboxed
}

@test "whatever root's umask, a user can read and change nothing of its state or its archive" {
  scenario() {
    chown 0:0 .
    make_files fs 2 1K
    printf '%%include "includes/tmpfs.inc"\ncleanup_rules { rule default { condition { size > 0 } } }\n' >site.conf
    mkdir home
    umask 0
    CONFIGURE="policy { file = $T/site.conf }" manage
    millrace archive -q
    millrace cache warm fs
    millrace policy run cleanup
    (($(find home ark -type f | wc -l) > 10))
    user find home ark \( -type f -readable -o ! -type s -writable \) -print >open 2>/dev/null || true
    equal "$(<open)" home/millrace.conf
  }
  sandboxed
}

@test "with root's configuration, a user is refused each command on the catalog and the archive" {
  scenario() {
    chown 0:0 .
    open_to_all fs open
    echo data >fs/roots
    start
    millrace archive -q
    millrace scan -q
    user sh -c 'mkdir open/old && echo mine | tee fs/mine open/copy >open/old/file'
    local before command
    before=$(describe ark && describe fs)
    for command in scan 'find fs' 'du fs' 'report top-size' 'state fs' 'archive fs' 'release --stubs fs' 'restore fs' \
      'remove fs' 'link fs/mine open/copy' 'export --to open/out' verify expire 'undelete --to open/back fs' \
      'recover --archive ark open/back' 'import open/old fs/new'; do
      # shellcheck disable=SC2086 # They are words.
      refused "Permission denied" user millrace $command
    done
    equal "$(describe ark && describe fs)" "$before"

    manage
    refused "may do that, not uid $USER_ID" user millrace feed
    mkdir -m 700 private
    echo "catalog { file = $T/private/catalog.db; postgres = \"host=$T\" }" >home/millrace.conf
    refused "Permission denied" user millrace migrate
  }
  sandboxed
}

@test "import and link follow no symlink that a user has put in the tree or among the copies" {
  need_root
  open_to_all fs old
  mkdir -m 700 private
  mkdir old/sub fs/plain
  echo TOPSECRET | tee private/file old/sub/file fs/plain/file >old/sub/other
  user ln -s "$T/private" fs/sub
  user ln -s "$T/private" old/plain
  user ln -s "$T/private/file" old/alias
  start
  run -1 millrace import old fs
  has "$output" "fs/sub/other: a file is in its place"
  equal "$(ls private) $(readlink fs/alias)" "file $T/private/file"
  run -1 millrace link fs old
  has "$output" "old/plain/file: it is missing"
  equal "$(state_of fs/plain/file)" new
}

@test "root keeps no cache, catalog, socket or archive where a user has got in first, unless by their sudo" {
  scenario() {
    open_to_all open
    mkdir fs home elsewhere
    user mkdir open/theirs
    user touch open/catalog.db-wal
    ln -s open/theirs alias
    user ln -s ../../elsewhere open/theirs/link
    local why="belongs to uid $USER_ID, and any user could have put it there"
    with() { echo "filesystem { path = $T/fs } $1" >home/millrace.conf; }
    for place in open/theirs alias open/theirs/link; do
      with "cache { directory = $T/$place/cache }"
      refused "open/theirs $why" millrace cache warm fs
      with "catalog { file = $T/$place/catalog.db }"
      refused "open/theirs $why" millrace scan
      with "manager { socket = $T/$place/run/socket }"
      refused "open/theirs $why" timeout 30 millraced manager
    done
    with "catalog { file = $T/open/catalog.db }"
    refused "catalog.db-wal $why" millrace scan
    with ""
    refused "open/theirs $why" millrace init fs --archive open/theirs
    SUDO_UID=$USER_ID millrace init fs --archive open/theirs
  }
  sandboxed
}

@test "a socket that another user listens on is not taken for the manager's" {
  scenario() {
    manage
    chown "$USER_ID" home/manager.sock
    refused "belongs to uid $USER_ID, not to millraced" millrace queue
  }
  sandboxed
}

@test "a policy moves and copies nothing into a directory that another user has planted" {
  need_root
  open_to_all fs open
  policies <<END
define_policy p { scope { type == file and tree != trash } default_action = common.move; }
define_policy q { scope { type == file } default_action = common.copy; }
define_policy r { scope { type == file } default_action = common.move; }
p_rules { rule default { condition = true; action_params { targetpath = "trash/{name}"; } } }
q_rules { rule default { condition = true; action_params { targetpath = "$T/open/copies/{name}"; } } }
r_rules { rule default { condition = true; action_params { targetpath = "{path}.old"; } } }
END
  install -d -m 700 -o 60002 fs/private
  echo TOPSECRET >fs/private/file
  user mkdir fs/{trash,mine} open/copies
  user touch fs/mine/own
  for policy in q p; do
    run -1 millrace policy run "$policy"
    has "$output" "belongs to uid $USER_ID, and any user could have put it there"
  done
  equal "$(names_in open/copies) $(left)" "own private/file trash/own"
  millrace policy run r
  equal "$(left)" "private/file.old trash/own.old"
}

@test "undelete puts nothing private into a directory that another user has made under the old name" {
  need_root
  open_to_all fs
  install -d -m 700 -o 60002 fs/{private,given}
  install -d -m 755 -o 60002 fs/public
  echo TOPSECRET | tee fs/{private,given,public}/file
  start
  millrace archive -q
  before=$(now)
  mv fs/private fs/public . # The new ones must not get their inodes.
  rm fs/given/file
  user mkdir fs/{private,public}
  chown "$USER_ID" fs/given
  run -1 millrace undelete fs
  has "$output" "fs/private: it was private to uid 60002, and a directory of uid $USER_ID is in its place"
  equal "$(left)" public/file

  millrace archive -q
  millrace undelete -q fs
  run -1 millrace undelete fs/private/file
  has "$output" "use --as-of"
  run -1 millrace undelete --as-of "$before" fs/private/file
  has "$output" "use --to"
  rm fs/given/file
  millrace undelete -q --as-of "$before" fs/given/file
  equal "$(left)" "given/file public/file"
  millrace undelete -q --as-of "$before" --to back fs/private
  equal "$(stat -c '%a %u' back) $(<back/file)" "700 60002 TOPSECRET"
}

@test "copy keeps a new destination private until it has its source's mode" {
  mkdir -m 750 from
  echo TOPSECRET >from/file
  MILLRACE_FAULT=kill:6 run -137 millrace copy from new/to/
  equal "$(stat -c %a new new/to | xargs)" "755 700"
  millrace copy -q from new/to/
  same_trees from new/to
}

@test "copy as root gives nobody another's file for one that only looks like it" {
  need_root
  mkdir from to
  echo worthless >from/file
  give_to_user from to
  touch -d 2001-01-01 from/file
  sleep 0.02
  (umask 077 && echo TOPSECRET >to/file)
  touch -d 2001-01-01 to/file
  millrace copy -q from to
  equal "$(user cat to/file)" worthless
}
