# Builds, the cache, results and verdicts, on the namespace back end, where a cluster costs little.
# shellcheck disable=SC2016 # The variables are for the nodes and the builds.
load ../lib/lab

# A repository with a program of two files, whose answer is 1; a patch that makes it 2; and a lab
# file whose test wants 2. Each compilation is noted in ./compiled.
make_project() {
  need_sandbox
  export MILLRACE_LAB_CACHE=$T/cache
  git init -q project
  echo 'int answer(void) { return 1; }' >project/answer.c
  printf '%s\n' '#include <stdio.h>' 'int answer(void);' 'int main(void) { printf("%d\n", answer()); }' >project/main.c
  printf '%b\n' 'answer: answer.o main.o' '%.o: %.c' "\techo \$< >>$T/compiled; cc -c \$<" \
    'install:' '\tinstall -D answer $(DESTDIR)/usr/bin/lab-answer' >project/Makefile
  git -C project add .
  git -C project commit -qm first
  git -C project tag v1
  write_patch 2
  cat >lab.yaml <<'YAML'
base: host
software: {git: project, version: "${VERSION:-v1}", patches: fix.patch}
nodes: {node: {}}
test: {name: answers, run: 'test "$(lab-answer)" = 2 || exit 3'}
YAML
}

write_patch() {
  printf '%s\n' '--- a/answer.c' '+++ b/answer.c' '@@ -1 +1 @@' '-int answer(void) { return 1; }' \
    "+int answer(void) { return $1; }" >fix.patch
}

compiled() { sort compiled | xargs && : >compiled; }

@test "a build is cached by its content, and a changed patch compiles only what it touches" {
  make_project
  lab run lab.yaml
  equal "$(compiled)" "answer.c main.c"
  [[ ! -e /usr/bin/lab-answer ]]
  equal "$(manifest lab '.inputs[] | select(.kind == "patch") | .sha256')" "$(sha256sum <fix.patch | cut -c -64)"
  equal "$(manifest lab '.inputs[] | select(.kind == "source") | .commit')" "$(git -C project rev-parse v1)"

  touch fix.patch
  lab run lab.yaml
  equal "$(built lab)" ""
  write_patch 5
  run -3 lab run lab.yaml
  equal "$(compiled) $(junit lab)" "answer.c answers=failure"
  write_patch 2
  lab run lab.yaml
  equal "$(built lab)" ""
  sed -i 's/$/\r/' fix.patch
  lab run lab.yaml
  equal "$(compiled)" answer.c

  CFLAGS=-O1 lab run lab.yaml
  equal "$(compiled)" "answer.c main.c"
  sed -i 's/return 1/return 2/' project/answer.c
  git -C project commit -qam second
  VERSION=HEAD lab run --unpatched lab.yaml
  VERSION=HEAD run -125 lab run lab.yaml
  has "$output" "lab.yaml:2: cannot make project HEAD, patched"
  has "$output" "fix.patch does not apply"
  equal "$(junit lab)" "set-up=error,answers=skipped"
  VERSION=v9 run -125 lab run lab.yaml
  has "$output" "has no version v9"
}

@test "a version is a branch, a tag, a commit or any reference, and a tag needs no server" {
  make_project
  first=$(git -C project rev-parse HEAD)
  git -C project update-ref refs/changes/1 "$first"
  git -C project branch old
  git -C project commit -q --allow-empty -m second
  for version in old "$first" "${first:0:9}" refs/changes/1 HEAD~1; do
    VERSION=$version lab run -q lab.yaml
    equal "$(manifest lab '.inputs[] | select(.kind == "source") | .commit')" "$first"
  done
  mv project/.git away
  lab run lab.yaml
  VERSION=old run -125 lab run lab.yaml
  has "$output" "cannot fetch old"
}

@test "configure gets its arguments, and a build cannot install on the host" {
  make_project
  printf '%s\n' '#!/bin/sh' 'printf "[%s]" "$@"'" >$T/arguments" >project/configure
  chmod +x project/configure
  git -C project add configure
  git -C project commit -qm configure
  sed -i "s/patches:/configure: \"--with-x='a b'\", &/" lab.yaml
  VERSION=HEAD lab run lab.yaml
  equal "$(<arguments)" "[--prefix=/usr][--with-x=a b]"

  sed -i 's|configure: ".*",|build: "test -w /usr/local \|\| echo protected",|' lab.yaml
  run -125 lab run lab.yaml
  has "$output" protected
  has "$output" 'put nothing in $DESTDIR'
}

@test "compare says what is true" {
  make_project
  run -0 lab compare -q -n 2 lab.yaml
  equal "$output" "fails on project v1, passes on project v1+fix.patch"
  equal "$(manifest lab '[.runs[].status] | join(" ")')" "3 0 3 0"
  [[ -e $(latest lab)/patched-2/junit.xml ]]

  compare_with() {
    sed -i "/^test:/c test: $1" lab.yaml
    run "-$2" lab compare -q -n 2 lab.yaml
    equal "$output" "$3 on project v1, $4 on project v1+fix.patch"
  }
  compare_with "'true'" 1 passes passes
  compare_with "'false'" 1 fails fails
  compare_with 'test $(lab-answer) = 1' 1 passes fails
  compare_with '{on: host, run: "test -e seen || ! touch seen"}' 0 "fails 1 of 2 times" passes
}

@test "runs at once build a layer once, and prune spares what is in use and what is not a layer" {
  make_project
  for _ in 1 2 3; do
    lab run -q lab.yaml &
    runs+=($!)
  done
  for pid in "${runs[@]}"; do wait "$pid"; done
  equal "$(compiled) $(jq -s '[.[].layers[] | select(.built and (.name | test("^build")))] | length' results/lab/*/manifest.json)" \
    "answer.c main.c 1"

  lab run --unpatched lab.yaml || true
  lab up lab.yaml
  mkdir cache/my-things
  equal "$(lab cache prune --json)" "[]"
  equal "$(lab cache prune --all --json | jq -r '.[].what')" "project v1"
  has "$(lab cache list)" "in use               project v1, patched"
  lab down
  touch -d '3 days ago' cache/build-*.lock
  equal "$(lab cache prune --unused-for 2d --json | jq -r '.[].what')" "project v1, patched"
  lab cache prune --all
  equal "$(lab cache list) $(echo cache/*/)" "0 layers, 0 B cache/my-things/"
}

@test "a build that is killed leaves no layer and no process, and is done again" {
  make_project
  sed -i "s|patches:|build: 'make; test -e $T/go \|\| { echo \$\$ >$T/pid; exec sleep 200; }; make install', &|" lab.yaml
  millrace-lab run lab.yaml 3>&- &
  await 60 test -s pid
  kill -KILL $!
  await 30 test ! -e "/proc/$(<pid)/cwd"
  await 30 nothing_is_left
  has "$(lab cache list)" unfinished
  touch go
  lab run lab.yaml
  equal "$(compiled)" "answer.c answer.c main.c main.c"
}

@test "--commit commits only the result, and --changed runs only what has changed" {
  make_project
  printf '%s\n' 'base: host' 'nodes: {a: {}}' 'test: {file: test.py}' >other.yaml
  printf '#!/usr/bin/python3\r\nprint("hello")\r\n' >test.py
  run -2 lab run --commit lab.yaml
  has "$output" "not a git repository"
  git init -q
  git add lab.yaml other.yaml
  lab run --commit --changed lab.yaml other.yaml
  equal "$(git log --format=%s)" $'Record that other passed\nRecord that lab passed'
  equal "$(git diff --cached --name-only | xargs)" "lab.yaml other.yaml"
  has "$(git show "HEAD:$(latest other)/test.log")" "a: hello"

  mkdir elsewhere
  cp -R lab.yaml other.yaml test.py fix.patch project results elsewhere
  cd elsewhere
  changed() { lab run -q --changed lab.yaml other.yaml | sed -E 's/.yaml: (unchanged|[a-z]+;).*/ \1/' | xargs; }
  equal "$(changed)" "lab unchanged other unchanged"
  echo 'print(1)' >>test.py
  equal "$(changed)" "lab unchanged other passed;"
  write_patch '1 + 1'
  equal "$(changed)" "lab passed; other unchanged"
  echo 'exit(1)' >>test.py
  run -1 lab run --changed other.yaml
  run -1 lab run --changed other.yaml
  has "$output" "unchanged since it failed"
}

@test "roles, set-up and steps run in their order, and a step that does not end is stopped" {
  need_sandbox
  mkdir tools
  echo note >tools/file
  printf '%s\n' '#: setting word hello' 'role_prepare() { echo "prepare $word"; }' \
    'role_start() { echo "start $(lab_setting b1 mine word) $(lab_role mine | xargs)"; }' >mine.sh
  cat >lab.yaml <<'YAML'
base: host
software: {tree: tools, into: /opt/lab-tools, groups: b}
nodes:
  a: {roles: ./mine.sh, setup: 'echo setup; test ! -e /opt/lab-tools', boot: echo boot}
  b: {count: 1, roles: {./mine.sh: {word: "it's"}}, setup: cat /opt/lab-tools/file}
test:
  - restart: a
  - {name: "<&\x01>", run: 'printf "\377 so far"; sleep 200', timeout: 1s}
YAML
  run -124 lab run --keep lab.yaml
  has "$output" "no end on b1 after 1"
  equal "$(sed -n 's/^a: //p' "$(latest lab)"/{setup,test}.log)" \
    "$(printf '%s\n' "prepare hello" "start it's a b1" setup boot "start it's a b1" boot)"
  equal "$(tail -n 1 "$(latest lab)/setup.log")" "b1: note"
  equal "$(junit lab)" 'restart a=ok,<&\x01>=failure'
  equal "$(lab exec b cat /opt/lab-tools/file)" note
  lab down
  nothing_is_left
}
