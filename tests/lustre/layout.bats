# shellcheck disable=SC2034 # The set-up reads it.
LUSTRE_WITHOUT_HSM=1
load ../lib/lustre_policy

setup() {
  lustre_setup
  (($(lfs osts "$LUSTRE" | grep -c _UUID) >= 2)) || skip "it needs 2 OSTs"
  catalogue
}

teardown() {
  [[ ! -e ${T:-}/pools ]] || while read -r pool; do on_mds lctl pool_destroy "$FSNAME.$pool"; done <"$T/pools"
  lustre_teardown
}

# pool NAME OST
pool() {
  needs_real_lustre
  needs_own_servers
  on_mds lctl pool_new "$FSNAME.$1"
  echo "$1" >>"$T/pools"
  on_mds lctl pool_add "$FSNAME.$1" "OST000$2"
  await "$PATIENCE" has_members "$1"
}
has_members() { lfs pool_list "$FSNAME.$1" | grep -q OST; }

# laid NAME SIZE SETSTRIPE_OPTION...: a file, with a copy of its data in ./NAME.
laid() {
  lfs setstripe "${@:3}" "$TREE/$1"
  head -c "$2" /dev/urandom >"$1"
  dd if="$1" of="$TREE/$1" bs=1M conv=notrunc,fsync status=none
}

intact() { for name; do cmp "$name" "$TREE2/$name"; done; }
osts_of() { lfs getstripe -y "$TREE2/$1" | sed -n 's/.*l_ost_idx: *\([0-9]*\).*/\1/p' | sort -u | xargs; }
always() { policies layout <<<"$1_rules { rule default { condition = true; action_params { ${2:-} } } } ${3:-}"; }

# matching CONDITION [OPTION...]
matching() {
  policies <<<"define_policy p { scope { type == file } default_action = common.log; }
    p_rules { rule default { condition { $1 } } }"
  due p "${@:2}"
}

@test "conditions, find and report know each file's OSTs" {
  laid zero 1K -c 1 -i 0
  laid one 2K -c 1 -i 1
  laid both 4K -c 2
  millrace scan -q
  equal "$(matching 'ost_index == 1')" "both one"
  equal "$(matching 'ost_index != 1')" zero
  equal "$(matching 'stripe_count > 1')" both
  equal "$(matching 'size < 3KB' --target ost:0)" zero
  equal "$(listed -ost 0)" "both zero"
  equal "$(millrace find -name one -printf '%{osts}')" 1
  equal "$(millrace report --by ost --json | jq -c '[.osts[] | [.ost, .entries, .bytes]]')" "[[0,2,3072],[1,2,4096]]"
  equal "$(millrace du -bs --ost 1 | cut -f 1)" 6144
  refused "there is no active OST 999" millrace policy run p --target ost:999
  refused "is not a list of OSTs" millrace find -ost one
}

@test "and its pools and its project" {
  pool flash 1
  laid pooled 1K -p flash
  laid tiered 1K -E 1M -c 1 -i 0 -E -1 -p flash
  laid plain 1K -c 1 -i 0
  millrace scan -q
  lfs project -p 42 "$TREE2/plain"
  millrace scan -q
  equal "$(matching 'ost_pool == "fl*"')" "pooled tiered"
  equal "$(matching 'ost_pool == ""')" plain
  equal "$(matching 'projid == 42')" plain
  equal "$(matching 'size > 0' --target projid:42)" plain
  equal "$(matching 'size > 0' --target pool:flash)" pooled
  equal "$(listed -pool flash), $(listed -projid 42)" "pooled tiered, plain"
  equal "$(millrace report --by projid --json | jq -c '.projids[-1] | [.projid, .bytes]')" "[42,1024]"
  refused "has no pool 'flush'" millrace policy run p --target pool:flush
}

@test "a project's trigger purges its oldest files down to the low mark" {
  needs_real_lustre
  mkdir "$TREE/p"
  lfs project -s -p 43 "$TREE/p"
  for age in 1 2 3 4; do touch -d "$age days ago" "$TREE/p/$age" "$TREE/other$age"; done
  policies tmpfs <<<'cleanup_rules { rule default { condition = true; } }
    cleanup_trigger { trigger_on = project_usage; high_threshold_cnt = 4; low_threshold_cnt = 3; check_interval = 1h; }'
  equal "$(outcome cleanup)" "2 0 0"
  equal "$(listed -type f)" "other1 other2 other3 other4 p/1 p/2"
}

@test "restripe keeps a file's data, owner, times and project, and is done once" {
  needs_real_lustre
  laid f 4M -c 1 -i 0
  chown 1234:5678 "$TREE/f"
  lfs project -p 44 "$TREE/f"
  touch -d '3 days ago' "$TREE/f"
  look() { stat -c '%i %u %g %a %X %Y' "$TREE2/f" && lfs project "$TREE2/f"; }
  local before
  before=$(look)
  always restripe 'stripe_count = 2; stripe_size = 2MB;'
  equal "$(outcome restripe)" "1 0 0"
  equal "$(lfs getstripe -c "$TREE2/f") $(lfs getstripe -S "$TREE2/f")" "2 2097152"
  equal "$(look)" "$before"
  intact f
  equal "$(listed -ost 0 -ost 1)" f
  is_charged() { (($(lfs quota -v -p 44 "$LUSTRE" | xargs | grep -oP 'OST0001\S* \K\d+') >= 1024)); }
  await "$PATIENCE" is_charged
  equal "$(outcome restripe)" "0 1 0"
  always restripe 'stripe_size = 1000;'
  refused "a multiple of 64KB" millrace policy run restripe
}

@test "a file that is being written is passed over, and no write is lost" {
  needs_real_lustre
  laid held 1M -c 1 -i 0
  laid busy 4M -c 1 -i 0
  always drain
  exec {held}>>"$TREE2/held"
  while [[ ! -e go ]]; do date +%N | tee -a busy >>"$TREE2/busy" && sleep 0.2; done 3>&- &
  local writer=$!
  for ost in 0 1 0; do millrace policy run -q drain --target "ost:$ost"; done
  touch go
  wait "$writer"
  equal "$(osts_of held)" 0
  echo more | tee -a held >&"$held"
  exec {held}>&-
  millrace policy run -q drain --target ost:0
  equal "$(osts_of held) $(osts_of busy)" "1 1"
  intact held busy
}

@test "mirror puts a second copy on another OST, and resyncs it after a write" {
  needs_real_lustre
  laid f 2M -c 1 -i 0
  always mirror
  equal "$(outcome mirror)" "1 0 0"
  equal "$(lfs getstripe -N "$TREE2/f"): $(osts_of f)" "2: 0 1"
  echo more | tee -a f >>"$TREE2/f"
  millrace scan -q
  equal "$(matching 'mirror_count == 2 and mirror_stale == yes')" f
  always mirror
  equal "$(outcome mirror)" "1 0 0"
  for id in 1 2; do lfs mirror read -N "$id" "$TREE2/f" | cmp - f; done
  equal "$(outcome mirror)" "0 1 0"
  always restripe 'stripe_count = 2;'
  equal "$(due restripe)" ""
}

@test "drain empties an OST, and keeps each file's components" {
  needs_real_lustre
  laid plain 1M -c 1 -i 0 -S 2M
  laid wide 3M -c 2
  laid tiered 3M -E 1M -L mdt -E 2M -c 1 -i 0 -E 64M -c 1 -i 1 -E -1 -c 2
  laid stays 1K -c 1 -i 1
  ends() { lfs getstripe "$TREE2/tiered" | sed -n 's/.*e_end: *//p' | xargs; }
  local before
  before=$(ends)
  always drain
  refused "needs OSTs to leave" millrace policy run drain
  equal "$(outcome drain --target ost:0)" "3 0 0"
  for name in plain wide tiered; do lacks " $(osts_of "$name") " " 0 "; done
  equal "$(ends) $(lfs getstripe -S "$TREE2/plain")" "$before 2097152"
  equal "$(listed -ost 0)" ""
  intact plain wide tiered stays
}

@test "drain gives a mirrored file a new mirror before it drops one, and never two on one OST" {
  pool only 1
  laid f 2M -E 1M -c 1 -i 0 -E -1 -c 1 -i 0
  lfs mirror extend -N -o 0 "$TREE/f"
  always drain 'pool = only;'
  refused "no other OST of pool only has room" millrace policy run drain --target ost:0
  equal "$(lfs getstripe -N "$TREE2/f"): $(osts_of f)" "2: 0 1"
  for id in 2 3; do lfs mirror read -N "$id" "$TREE2/f" | cmp - f; done
}

@test "an OST above its high mark is rebalanced down to the low one, largest files first" {
  needs_real_lustre
  needs_own_servers
  used() { lfs df "$LUSTRE" | awk -v ost="[OST:$1]" 'index($NF, ost) { print $3 }'; }
  local base high
  laid large 48M -c 1 -i 0
  laid medium 24M -c 1 -i 0
  laid small 12M -c 1 -i 0
  has_landed() { (($(used 0) > 84 * 1024 && $(stat -c %b "$TREE/large") > 90000)); }
  await "$PATIENCE" has_landed
  base=$(used 0)
  high=$((base - 4096))
  always drain '' "drain_trigger { trigger_on = ost_usage; check_interval = 1h;
    high_threshold_vol = ${high}KB; low_threshold_vol = $((base - 30 * 1024))KB; }"
  run -0 millrace policy run drain
  has "$output" "OST 0 has"
  has "$output" "stopped at the low mark"
  equal "$(osts_of large) $(osts_of medium) $(osts_of small)" "1 0 0"
  intact large
}

@test "a pool above its high mark spills into another" {
  pool fast 0
  pool slow 1
  laid f 1M -p fast
  always drain 'pool = slow;' 'drain_trigger { trigger_on = pool_usage(fast); check_interval = 1h;
    high_threshold_vol = 1; low_threshold_vol = 0; }'
  equal "$(outcome drain)" "1 0 0"
  equal "$(lfs getstripe -p "$TREE2/f") $(osts_of f)" "slow 1"
  intact f
}
