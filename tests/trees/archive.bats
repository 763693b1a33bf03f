# Round trips of real trees. They take minutes and several times /usr's size in /var/tmp, so they run
# only when named: scripts/test tests/trees/archive.bats
load ../lib/archive

# shellcheck disable=SC2034 # bats reads it.
BATS_TEST_TIMEOUT=3600

# round_trip TREE [NAME=VALUE...]: rsync compares contents, attributes, ACLs and hard links.
round_trip() {
  millrace init "$1" --archive ark "${@:2}"
  millrace archive "$1" >&3
  equal "$(count archived archive "$1")" 0
  millrace verify >&3
  MILLRACE_HOME=$T/elsewhere millrace recover --files-only --archive ark back >&3
  equal "$(rsync -naHAXcix --delete --modify-window=-1 "$1/" back/ | head)" ""
}

teardown() {
  remove_tree "$T"
  no_sanitizer_reports
}

@test "Debian's Linux source round-trips with zstd, and tar alone gets its files back" {
  "$REPO/scripts/install-packages" trees || skip "linux-source cannot be installed"
  mkdir fs by-tar
  tar -C fs -xf "$(find /usr/src -maxdepth 1 -name 'linux-source-*.tar.xz' | sort | tail -n 1)"
  round_trip fs --set compress=yes
  packs | xargs -n 1 tar -C by-tar -xf
  equal "$(rsync -nrci --info=nonreg0 fs/ by-tar/ | grep -v '^cd' | head)" ""
}

@test "/usr round-trips" {
  need_root
  round_trip /usr
}
