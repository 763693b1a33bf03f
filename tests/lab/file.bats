# Reading lab files.
# shellcheck disable=SC2016 # The variables are for millrace-lab.
load ../lib/lab

# refuses LINE MESSAGE TEXT: the text has printf's escapes.
refuses() {
  printf '%b\n' "$3" >bad.yaml
  run -2 lab check bad.yaml
  has "$output" "bad.yaml:$1: "
  has "$output" "$2"
}

@test "check lists what the NFS example describes" {
  run -0 lab check "$REPO/examples/lab/nfs.yaml"
  has "$output" "package nfs-kernel-server"
  has "$output" "node server: 10.77.0.1, 1 CPU, 256.0 MiB, disk 1.0 GiB; nfs-server export=/srv/nfs"
  has "$output" "node client2: 10.77.0.3,"
  has "$output" "test on client1: one client writes"
}

@test "a file reads alike with CRLF, a byte order mark, UTF-16 or keys in capitals" {
  plain=$(lab check "$REPO/examples/lab/nfs.yaml")
  { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$REPO/examples/lab/nfs.yaml"; } >windows.yaml
  iconv -t UTF-16 "$REPO/examples/lab/nfs.yaml" >wide.yaml
  sed -E 's/^( *)(nodes|memory|roles|on|test):/\1\U\2:/' "$REPO/examples/lab/nfs.yaml" >loud.yaml
  for file in windows wide loud; do equal "$(lab check $file.yaml)" "$plain"; done
}

@test "anchors, merges, variables, names and addresses are followed" {
  cat >lab.yaml <<'YAML'
network: 192.168.7
nodes:
  mds: &big {cpus: 2, memory: 1.5G, names: [left, right], addresses: [192.168.7.9, 192.168.7.1]}
  oss: {<<: *big, cpus: "${CPUS:-3}", names: third, addresses: 192.168.7.3}
  client: {count: "${CLIENTS}"}
test: [{cut: mds}, uname]
YAML
  CLIENTS=2 run -0 lab check lab.yaml
  has "$output" "node right: 192.168.7.1, 2 CPUs, 1.5 GiB"
  has "$output" "node third: 192.168.7.3, 3 CPUs, 1.5 GiB"
  has "$output" $'node client1: 192.168.7.2, 1 CPU, 512.0 MiB\nnode client2: 192.168.7.4,'
  has "$output" $'test on mds: cut mds\ntest on client1: step 2'
}

@test "each mistake is named with its line" {
  one='nodes: {a: {}}'
  refuses 1 "the file is empty" '# nothing'
  refuses 2 "not tabs" 'nodes:\n\ta: {}'
  refuses 3 "flow sequence from line 2" "$one\ntest: [a"
  refuses 2 "UTF-8" "$one\ntest: \xff"
  refuses 2 "a second document" "$one\n---\n$one"
  refuses 2 "'nodes' is already on line 1" "$one\n$one"
  refuses 2 "did you mean 'kernel'?" "$one\nkernal: x"
  refuses 1 "'nodes' must name groups" 'test: x'
  refuses 3 "write it like 512M" 'nodes:\n  a:\n    memory: 2048'
  refuses 2 "not a number from 1 to 64" 'nodes:\n  a: {count: 0}'
  refuses 3 "a cluster may have 64 nodes" 'nodes:\n  a: {count: 64}\n  b:'
  refuses 3 "line 2 already has a node a1" 'nodes:\n  a: {count: 2}\n  a1:'
  refuses 1 "is no name" 'nodes: {"a/b": {}}'
  refuses 1 "has a meaning in tests" 'nodes: {host: {}}'
  refuses 1 "one for each node" 'nodes: {a: {count: 2, names: [b]}}'
  refuses 1 "is not an address from 10.77.0.1" 'nodes: {a: {addresses: 10.77.1.1}}'
  refuses 1 "did you mean 'nfs-server'?" 'nodes: {a: {roles: nfs-sever}}'
  refuses 1 "did you mean 'export'?" 'nodes: {a: {roles: {nfs-server: {exprot: /x}}}}'
  refuses 3 "is not a node or a group" "$one\ntest:\n  - {on: zzzzz, run: x}"
  refuses 2 "'kill' cannot go with 'run'" "$one\ntest: {run: x, kill: a}"
  refuses 2 "this step has no commands" "$one\ntest: {run: }"
  refuses 2 "this step has no commands" "$one\ntest: |\n  #!/bin/sh\n  # false"
  refuses 2 "only with 'backend: namespaces'" "$one\nnamespaces: {share: network}"
  refuses 2 "absent.sh: No such file" "$one\ntest: {file: absent.sh}"
  refuses 4 "absent.patch: No such file" "$one\nsoftware:\n  - source: x\n    patches: [absent.patch]"
  refuses 2 "cannot go with" "$one\nsoftware: {source: x, build: y, configure: z}"
  refuses 2 "set the variable UNSET" "$one"'\nsoftware: {tree: "${UNSET}"}'
  refuses 2 "without '..'" "$one\nsoftware: {tree: ., into: /a/../..}"
  refuses 3 "cannot be fetched for a base of your own" "$one\nbase: {root: .}\nsoftware: {packages: fio}"
  refuses 2 "cannot use this base" "$one\nbase: host\nbackend: qemu"
  refuses 2 "needs both image and modules" "$one\nkernel: {image: bad.yaml}"
}

@test "a file that is too large, too deep, or made endless by aliases is refused" {
  refuses 1 "nested more than 16 deep" "$(printf '[%.0s' {1..50000})"
  refuses 1 "too large or too deep" 'nodes: &a [*a]'
  bomb='a: &a [x, x, x, x, x, x, x, x]'
  for name in a b c d e f g h i; do
    next=$(tr a-i b-j <<<"$name")
    bomb+=", $next: &$next [$(printf "*$name, %.0s" {1..9})x]"
  done
  refuses 1 "too large or too deep" "{$bomb}"
  truncate -s 2M huge.yaml
  run -2 lab check huge.yaml
  has "$output" huge.yaml
}

@test "a damaged example is read or refused with a line, and never crashes the reader" {
  RANDOM=7
  text=$(<"$REPO/examples/lab/nfs.yaml")
  pieces=('' '[' '{' '*a' '&a ' ': ' '- ' $'\n' '"' '${' '<<: ' '~' '{}' '[]')
  for _ in {1..40}; do
    at=$((RANDOM % ${#text}))
    echo "${text:0:at}${pieces[RANDOM % ${#pieces[@]}]}${text:at+RANDOM%12}" >lab.yaml
    run lab check lab.yaml
    ((status == 0)) || [[ $status == 2 && $output =~ lab.yaml:[0-9]+:\  ]]
  done
}

@test "commands refuse bad usage, and the man page has all their options" {
  run -2 lab compair
  has "$output" "did you mean 'compare'?"
  run -2 lab up --commit x.yaml
  run -2 lab compare "$REPO/examples/lab/nfs.yaml"
  has "$output" "has no patches"
  run -125 lab exec a true
  has "$output" "no cluster is up"
  mkdir mine
  touch mine/file
  run -125 lab up -c ./mine "$REPO/examples/lab/nfs.yaml"
  has "$output" "has files in it"
  run -125 lab down -c ./mine
  [[ -e mine/file ]]

  page=$(groff -man -Tascii -P-cbu -rLL=500n -ww "$REPO"/man/millrace-lab.{1,yaml.5} 2>warnings)
  equal "$(<warnings)" ""
  for command in run compare up exec cache; do
    for option in $(lab "$command" --help | grep -oE -- '--[a-z][a-z-]+'); do has "$page" "$option"; done
  done
}
