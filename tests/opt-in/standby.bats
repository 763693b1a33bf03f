# Slurm's hooks with two managers. It shares the test cluster's controller between them.
load ../lib/slurm
load ../lib/postgres

is_standing_by() { grep -q 'is a standby' standby.log; }

@test "a job is staged and written back although the active manager freezes as it is submitted" {
  need_postgres
  conf=$MILLRACE_HOME/millrace.conf
  # Inside, so that it ends with the cluster.
  inside bash -ec 'source "$0"; postgres_create "$1"' "$REPO/tests/lib/postgres.bash" "$T/postgres" 3>&-
  control daemon_stop manager
  sed -i 's/host = controller/&, 127.0.0.2/' "$conf"
  echo "catalog { postgres = \"$(POSTGRES_DIR=$T/postgres postgres_database site)\" }" >>"$conf"
  inside millrace migrate
  control daemon_start manager
  inside millrace slurm status
  sed 's/manager.sock/standby.sock/' "$conf" >standby.conf
  inside setsid -f millraced -c "$T/standby.conf" --listen 127.0.0.2 manager >standby.log 2>&1 3>&-
  await 30 is_standing_by

  alice 'mkdir data; echo input >data/file'
  inside kill -STOP "$(<"$CLUSTER/run/manager.pid")"
  job alice <<<$'#PCC -p data -m rw --strict\nfindmnt -no FSROOT data\ncp data/file data/copy'
  has "$OUT" cache/trees
  lacks "$OUT" warning
  equal "$(shared data/copy)" input
  has "$(<standby.log)" "is the active one"
  equal "$(report .state)" "done"
  inside kill -CONT "$(<"$CLUSTER/run/manager.pid")"
  await 30 grep -q 'is a standby' "$CLUSTER/log/manager.out"
}
