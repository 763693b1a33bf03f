load ../lib/archive

@test "a whole tree comes back, whether or not its deletion was archived" {
  make_awkward_tree fs/above/tree
  cp -a fs/above/tree original
  start
  millrace archive -q fs
  for knows in no yes; do
    remove_tree fs/above
    [[ $knows == no ]] || equal "$(count deleted archive fs)" 1
    millrace undelete -q fs/above/tree
    same_trees original fs/above/tree
    equal "$(count archived archive fs)" 0
  done
  equal "$(drafts fs)" ""
}

@test "the root itself comes back, and archiving goes on from it" {
  make_files fs/dir 3 1K
  cp -a fs original
  start
  millrace archive -q fs
  rm -r fs
  millrace undelete -q fs
  same_trees original fs
  millrace scan -q
  equal "$(count archived archive fs)" 0
}

@test "undelete fills in what is missing, overwrites nothing, and leaves renamed files be" {
  start
  mkdir fs/dir
  for name in changed deleted renamed linked; do echo $name >fs/dir/$name; done
  ln fs/dir/linked fs/dir/other-name
  millrace archive -q fs
  rm fs/dir/{deleted,other-name}
  mv fs/dir/renamed fs/renamed
  millrace archive -q fs
  echo mine >fs/dir/changed
  equal "$(millrace undelete --list --json fs/dir | jq -r '.files[].path' | xargs -n 1 basename | xargs)" "deleted other-name"
  equal "$(count restored undelete fs/dir)" 2
  equal "$(cat fs/dir/* | xargs)" "mine deleted linked linked"
  [[ fs/dir/linked -ef fs/dir/other-name ]]
  run -1 millrace undelete fs/dir/changed
  has "$output" "another version is in its place, and is kept; use --to"
  equal "$(<fs/dir/changed)" mine
}

@test "a deleted name is not linked to a file that only looks like its twin" {
  start
  echo one >fs/a
  ln fs/a fs/b
  millrace archive -q fs
  touch -r fs/a stamp
  rm fs/b
  echo two >fs/a
  touch -r stamp fs/a
  millrace undelete -q fs
  equal "$(cat fs/a fs/b | xargs)" "two one"
}

@test "what was in a directory comes back after the directory was made anew" {
  start
  make_files fs/dir/sub 2 1K
  millrace archive -q fs
  rm -r fs/dir
  millrace archive -q fs
  mkdir fs/dir
  millrace archive -q fs
  equal "$(count restored undelete fs/dir)" 2
}

@test "--as-of and --to give each earlier version" {
  start
  before=$(now)
  mkdir fs/dir out
  for version in 1 2 3; do
    echo $version >fs/dir/file
    echo $version >fs/dir/only-$version
    rm -f fs/dir/only-$((version - 1))
    millrace archive -q fs
    times[version]=$(date '+%F %T.%N')
  done
  millrace undelete -q --as-of "${times[2]}" --to old fs/dir
  equal "$(cd old && grep -r . | sort | xargs)" "file:2 only-2:2"
  millrace undelete -q --as-of "${times[1]}" --to out fs/dir/file
  equal "$(<out/file)" 1
  run -1 millrace undelete --as-of "$before" fs/dir
  has "$output" "has nothing at $T/fs/dir as of"
  run -1 millrace undelete --as-of "${times[1]}" fs/dir
  has "$output" "dir/file: another version is in its place"
  run -2 millrace undelete --as-of "the other day" fs/dir
}

@test "an ordinary user gets a read-only directory back" {
  export RUNNER=user
  make_files fs/dir 2 1K
  chmod 555 fs/dir
  start
  user millrace archive -q fs
  cp -a fs/dir original
  remove_tree fs/dir
  user millrace undelete -q fs/dir
  same_trees original fs/dir
}

@test "a corrupt, truncated or missing pack is an error, never data, and the rest comes back" {
  start
  for name in a b c; do seq -f "$name%g" 1000 >fs/$name; done
  millrace archive -q --threads 1 fs
  pack=$(packs)
  cp "$pack" whole
  spoil fs/b
  run -1 recovered
  has "$output" "back/b: its copy in packs/"
  equal "$(names_in back)" "a c"

  head -c -3000 whole >"$pack"
  run -1 recovered
  has "$output" "it is truncated"
  equal "$(diff -r fs back | wc -l)" 1

  rm "$pack"
  run -1 recovered
  equal "$(grep -c 'it is missing' <<<"$output") $(ls -A back)" "3 "
}

@test "recover rebuilds the configuration and the catalog, and the new tree takes the archive over" {
  make_awkward_tree fs
  start
  millrace archive -q fs
  export MILLRACE_HOME=$T/new-home
  before=$(describe ark)
  millrace recover -q --archive ark back
  same_trees fs back
  equal "$(describe ark)" "$before"
  equal "$(millrace find -state archived -print0 | sort -z | cksum)" "$(find "$T/back" -print0 | sort -z | cksum)"
  equal "$(state_of back)" archived
  equal "$(count archived archive back)" 0
  MILLRACE_HOME=$T/home run -1 millrace archive fs
  has "$output" "it serves the tree at $T/back"
  MILLRACE_HOME=$T/home millrace archive -q --take-over fs
}

@test "recover goes on past a damaged manifest, and says so" {
  start
  for name in a b c; do
    echo $name >fs/$name
    millrace archive -q fs
  done
  flip "$(manifests | sed -n 2p)" 60
  MILLRACE_HOME=$T/elsewhere run -1 millrace recover --files-only --archive ark back
  has "$output" "000000000002.zst: it"
  equal "$(names_in back)" "a c"
}

@test "a crafted archive cannot write outside the destination, or loop" {
  start
  echo data >fs/file
  millrace archive -q fs
  mkdir outside
  version=$(millrace state --json fs/file | jq -r '.files[0].version')
  node() { printf 'node\t%s\t1\t0:0\t%d\t0\t0\t%s\t0\t5\t0\t0\t0\t0\t0\t%s\t%s\t\n' "$1" "0$2" "$3" "${4:-}" "${5:-}"; }
  name() { printf 'name\t%s\t%s\t%s\t0\t%s\n' "$1" "$2" "${4:-1}" "$3"; }
  {
    node 10 100644 1 "$version"
    node 11 120777 2 "" "$T/outside"
    node 12 40755 1
    for bad in .. . "" ../outside/x %2e%2e%2foutside%2fy "$T/outside/z" 'a%00b'; do name 1 "$bad" 10; done
    name 1 link 11
    name 11 through-link 10
    name 1 twice 11 1
    name 1 twice 12 2
    name 12 inside 10
    name 12 itself 12
    name 12 root 1
    printf 'version\t%032d\t5\t%032d\ttar\t\t../../escape\t0\t0\t5\t0\t4096\t0\t\t\t0\n' 1 1
    printf 'version\t%032d\t%s\t%032d\ttar\t\tmillrace-archive\t0\t0\t%s\t0\t4096\t0\t\t\t0\n' 2 $((1 << 43)) 2 $((1 << 43))
    node 13 100644 1 "$(printf %032d 1)"
    node 14 100644 1 "$(printf %032d 2)"
    name 1 bad-key 13
    name 1 huge 14
  } | archive_tool append ark
  run -1 recovered
  equal "$(ls -A outside)" ""
  equal "$(<back/file)" data
  [[ ! -e back/bad-key && ! -e back/huge ]]
}

@test "undelete follows no symlink that has taken a directory's place" {
  start
  make_files fs/dir 1 1K
  millrace archive -q fs
  rm -r fs/dir
  mkdir outside
  ln -s ../outside fs/dir
  run -1 millrace undelete fs
  has "$output" "fs/dir: a file is in its place"
  equal "$(ls -A outside)" ""
}
