# verify, remove, expire, import and link, and archives that are offline.
load ../lib/archive

@test "verify names each damaged file, and archives it again where the original is intact" {
  start
  for name in fine intact changed deleted; do seq -f "$name%g" 100 >fs/$name; done
  millrace archive -q fs
  equal "$(count read verify)" 4
  for name in intact changed deleted; do spoil fs/$name; done
  echo more >>fs/changed
  mv fs/deleted .
  run -1 millrace verify
  has "$(grep fs/intact <<<"$output")" "it is archived again"
  has "$(grep fs/changed <<<"$output")" "it has changed since, so that version is lost"
  has "$(grep fs/deleted <<<"$output")" "it was deleted, so that version is lost"
  lacks "$output" fs/fine
  is_recoverable
  millrace verify -q fs/intact
  mv deleted fs
  equal "$(state_of fs/deleted)" lost
  equal "$(count archived archive fs)" 1
}

@test "verify mends a pack that is missing, cut short or wrong in a header" {
  start keep=0 grace=0
  make_files fs 4 3K
  millrace archive -q fs
  for harm in rm "truncate -s -1" "truncate -s 5000" flip; do
    # shellcheck disable=SC2046 # An offset or nothing.
    $harm "$(packs | head -n 1)" $([[ $harm != flip ]] || echo 1030)
    run -1 millrace verify
    millrace verify -q
    [[ $harm == flip ]] || millrace expire -q
  done
  is_recoverable
}

@test "verify reads a fraction" {
  start
  make_files fs 40 1K
  millrace archive -q fs
  equal "$(count read verify --fraction 25%) $(count read verify --fraction 0.001)" "10 1"
  run -2 millrace verify --fraction 2
}

@test "verify restates a damaged manifest from the index, and without the index asks first" {
  start
  for name in a b c; do
    echo $name >fs/$name
    millrace archive -q fs
  done
  rm "$(manifests | tail -n 1)"
  run -1 millrace archive fs
  has "$output" "run millrace verify"
  flip "$(manifests | head -n 1)" 60
  run -1 millrace verify
  has "$output" "new manifests restate what it said"
  is_recoverable

  for name in d e; do
    echo $name >fs/$name
    millrace archive -q fs
  done
  rm -r "$(manifests | tail -n 2 | head -n 1)" home/catalog.db.archives
  run -1 millrace verify
  has "$output" "--accept-loss"
  millrace verify -q --accept-loss
  equal "$(count archived archive fs)" 1
  is_recoverable
}

@test "old versions stay for their time, then expire, and sparse packs are compacted" {
  start keep=1h grace=1h
  make_files fs 20 10K
  millrace archive -q fs
  first=$(packs)
  version=$(millrace state --json fs/f00019 | jq .files[0].version)
  rm fs/f0000* fs/f0001[0-4]
  echo new >fs/f00015
  millrace archive -q fs
  equal "$(count expired expire)" 0

  sed -i 's/keep = "1h"/keep = 0/' home/millrace.conf
  equal "$(millrace expire --json | jq -c '[.expired, .moved, .packs_deleted]')" '[16,4,0]'
  [[ -e $first ]]
  run -1 millrace undelete fs/f00000
  sed -i 's/grace = "1h"/grace = 0/' home/millrace.conf
  equal "$(count packs_deleted expire)" 1
  [[ ! -e $first ]]
  equal "$(millrace state --json fs/f00019 | jq .files[0].version)" "$version"
  equal "$(packs | xargs -n 1 tar -tf | sort | xargs)" "$(names_in fs)"
  is_recoverable
}

@test "a version does not expire while a file that moved out of sight may claim it" {
  export RUNNER=user
  mkdir -p fs/{seen,unseen}
  echo data >fs/seen/file
  start keep=0 grace=0
  user millrace archive -q fs
  mv fs/seen/file fs/unseen
  user millrace archive -q fs/seen
  equal "$(state_of fs/unseen)" dirty
  chmod 0 fs/unseen
  run -1 user millrace expire
  has "$output" "the data of deleted files is kept"
  chmod 755 fs/unseen
  equal "$(count expired expire) $(state_of fs/unseen)" "0 archived"
  is_recoverable
  rm fs/unseen/file
  user millrace archive -q fs
  equal "$(count expired expire) $(packs)" "1 "
}

@test "compaction does not spread damage" {
  start keep=0 grace=0
  make_files fs 5 10K
  seq -f kept%g 100 >fs/kept
  millrace archive -q fs
  spoil fs/kept
  rm fs/f*
  millrace archive -q fs
  run -1 millrace expire
  has "$output" "stays where it is"
  equal "$(state_of fs/kept)" lost
}

@test "remove drops copies and leaves files, and spares deleted files unless it is told" {
  start grace=0
  make_files fs/dir 3 1K
  millrace archive -q fs
  rm fs/dir/f0000[01]
  millrace archive -q fs
  millrace remove -q fs/dir
  equal "$(state_of fs/dir)" new
  millrace remove -q fs/dir/f00000
  equal "$(millrace undelete --list --json fs | jq -r '.files[].path')" "$T/fs/dir/f00001"
  millrace remove -q --deleted fs
  millrace expire -q
  equal "$(packs)" ""
  equal "$(count archived archive fs)" 1
}

@test "import adopts a directory where it is, and never changes it" {
  start keep=0 grace=0
  make_awkward_tree old
  before=$(describe old)
  millrace import -q old fs/new/place
  same_trees old fs/new/place
  equal "$(state_of fs) $(count archived archive fs) $(names_in ark)" "archived 0 manifests millrace-archive"
  equal "$(count imported import old fs/new/place)" 0
  is_recoverable
  (($(stat -c %b back/new/place/sparse) < 64))
  remove_tree fs/new
  millrace archive -q fs
  (($(count expired expire) > 10))
  equal "$(describe old)" "$before"
}

@test "import of the archive's own plain files survives a move of the archive, and keeps what is in the way" {
  mkdir -p ark/data fs/data
  echo theirs | tee ark/data/a >ark/data/b
  echo others >fs/data/b
  start
  run -1 millrace import
  has "$output" "fs/data/b: it is not tied to $T/ark/data/b: their contents differ"
  equal "$(cat fs/data/* | xargs) $(ls fs)" "theirs others data"
  mv ark moved
  ARCHIVE_URL=moved recovered
  equal "$(cat back/data/*)" theirs
}

@test "link ties a file to an equal copy, refuses any other, and verify notices when the copy changes" {
  start
  head -c 9M /dev/urandom >fs/file
  cp fs/file copy
  cp fs/file near
  flip near 9000000
  cp fs/file fs/inside
  ln fs/file same-inode
  head -c 1M copy >short
  for case in "near:contents differ" "short:sizes differ" "same-inode:not a copy" "fs/inside:in the tree itself" "gone:No such file"; do
    run -1 millrace link fs/file "${case%%:*}"
    has "$output" "${case#*:}"
  done
  run -1 millrace link fs "$T"
  has "$output" "holds the tree itself"
  equal "$(state_of fs/file)" new
  millrace link -q fs/file copy
  equal "$(state_of fs/file) $(copy_of fs/file) $(names_in ark)" "archived $T/copy manifests millrace-archive"
  run -1 millrace link fs/file near
  millrace undelete -q --to back-again fs/file
  cmp copy back-again
  flip copy 5
  run -1 millrace verify
  has "$(copy_of fs/file)" "$T/ark/packs/"
}

@test "a site's own commands serve as an archive, and their failures are told" {
  export ARCHIVE_URL=command:prefix TMPDIR=$T/spool
  mkdir tape spool
  mapfile -t settings < <(command_settings)
  make_awkward_tree fs
  start "${settings[@]}"
  millrace archive -q fs
  is_recoverable "${settings[@]/#/--set=}"
  echo new >fs/new
  sed -i "s|put_command = .*|put_command = \"sh -c 'echo drive 3 is jammed >\&2; exit 4' {file} {key}\"|" home/millrace.conf
  run -1 millrace archive fs
  has "$output" "put_command: it exited with 4: drive 3 is jammed"
  equal "$(state_of fs/new) $(ls -A spool)" "new "
}

# Makes four packs whose first reads are slow and are noted in ./tape.log.
start_offline() {
  start offline=yes index_url="$T/online" keep=0 grace=0 pack_size=100K "$@"
  make_files fs 16 25K
  millrace archive -q --threads 1 fs
  mapfile -t all < <(packs)
  (exec /usr/bin/python3 "$REPO/tests/lib/archive_tool.py" hold tape.log 0.5 "${all[@]}") 3>&- &
  TAPE=$!
  await 10 test -e tape.log
}

stop_tape() { kill "$TAPE" 2>/dev/null || true; }

@test "an offline archive has no pack read unless asked, and then all are asked for at once" {
  start_offline
  rm fs/f0000[0-2]
  mv fs/f00009 fs/moved
  millrace archive -q fs
  rm -r home/catalog.db*
  equal "$(state_of fs) $(count read verify) $(count moved expire)" "archived 0 0"
  equal "$(<tape.log)" ""
  millrace undelete -q --threads 1 --to back fs
  stop_tape
  equal "$(uniq tape.log | xargs)" "asked online"
  same_trees fs back
  # Its manifests are with its packs too.
  rm -r online
  is_recoverable
}

@test "an offline archive is scrubbed within its budget, and recall_command gets the packs in one batch" {
  start_offline recall_budget=250K recall_command="tee -a $T/recalled"
  equal "$(count read verify) $(grep -c asked tape.log) $(wc -l <recalled)" "8 2 2"
  stop_tape
  equal "$(count read verify --recall)" 16
}

@test "confirm_command decides when a copy counts as safe, and when the pack that it replaces may go" {
  mkdir on-tape
  start keep=0 grace=0 confirm_command="test -e $T/on-tape/{key}"
  make_files fs 5 10K
  millrace archive -q fs
  equal "$(state_of --confirm fs)" pending
  rm fs/f0000[0-3]
  millrace archive -q fs
  equal "$(count packs_deleted expire) $(packs | wc -l)" "0 2"
  cp -r ark/packs on-tape
  equal "$(state_of --confirm fs) $(count packs_deleted expire)" "archived 1"
}
