load ../lib/lustre_hsm
load ../lib/doctor

setup() {
  lustre_setup
  needs_servers
  USERS=()
}

teardown() {
  for mdt in "${!USERS[@]}"; do lctl --device "$(mdt_name "$mdt")" changelog_deregister "${USERS[mdt]}" || true; done
  [[ ! -d ${T:-}/pcc ]] || lctl pcc del "$LUSTRE" "$T/pcc" || true
  lustre_teardown
}

mdt_name() { printf '%s-MDT%04x' "$FSNAME" "$1"; }

register() {
  local IFS=,
  for ((mdt = 0; mdt < MDTS; mdt++)); do USERS+=("$(lctl --device "$(mdt_name "$mdt")" changelog_register -n)"); done
  echo "lustre { changelog_user = ${USERS[*]} }" >>home/millrace.conf
}

has_copytool() { [[ $(lctl get_param -n "mdt.$FSNAME-MDT0000.hsm.agents") ]]; }

@test "a stopped coordinator, a missing copytool, max_requests and a dropped changelog user are named" {
  back_up pack_size=1M
  configure 'lustre { hsm = yes }'
  finds '^problem coordinator .*MDT0000 has no copytool for archive 1' '^warning changelog .*no changelog user is set'
  register
  set_coordinator max_requests=3
  is_double || finds '^warning coordinator .*-NoRetryAction'
  is_double || set_coordinator policy=-NoRetryAction
  daemon_start
  await "$PATIENCE" has_copytool
  equal "$(complaints | grep -v ' alerts ')" ""
  set_coordinator max_requests=1
  lctl --device "$(mdt_name 0)" changelog_deregister "${USERS[0]}"
  finds "^warning max_requests .*MDT0000.hsm.max_requests=3" "^problem changelog .*MDT0000 has no user ${USERS[0]}"
  switch_coordinator disabled
  finds '^problem coordinator .*disabled on .*hsm_control=enabled'
}

# Nobody would wait for a million records, so this ssh runs lctl here and adds them.
@test "--mds asks by ssh, and names a changelog's backlog and a server that does not answer" {
  back_up pack_size=1M
  register
  mkdir bin
  printf '%s\n' '#!/bin/sh' '[ "$3" = mds ] || { echo "no route to $3" >&2; exit 255; }' 'shift 3' \
    '"$@" | sed "s/current_index: */&900000/"' >bin/ssh
  chmod +x bin/ssh
  PATH=$T/bin:$PATH DOCTOR_OPTIONS='--mds mds --mds lost' finds \
    "^warning changelog .*MDT0000 keeps [0-9]{7,} records for ${USERS[0]}.*that is millrace" '^problem mds .*no route to lost'
}

@test "PCC ids that Lustre lacks, or that an archive has, are named" {
  back_up pack_size=1M
  mkdir -m 700 pcc
  lctl pcc add "$LUSTRE" "$T/pcc" -p "projid={4242} rwid=7 rwpcc=1"
  configure 'pcc { native_rw = yes; rwid = 7 }'
  lacks "$(complaints)" pcc
  sed -i 's/rwid = 7/rwid = 1; roid = 5/' home/millrace.conf
  finds "^problem pcc .*rwid 1 is also an archive's id" '^warning pcc .*roid=5 ropcc=1' '^warning pcc .*rwid=1 rwpcc=1'
}
