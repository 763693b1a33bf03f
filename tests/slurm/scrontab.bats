# It waits for the next full minute, since Slurm lets nobody start such a job sooner.
export CLUSTER_SLURM_CONF=ScronParameters=enable
load ../lib/slurm
command -v scrontab >/dev/null || export SUITE_OBSTACLE="this Slurm was packaged without scrontab"

has_lines() { [[ $(shared "$2" | wc -l) == "$1" ]]; }

@test "scrontab refuses a bad directive" {
  run -1 alice 'scrontab -' <<<'* * * * * true #PCC -p data -m readonyl'
  has "$output" "--mode=readonyl is not a mode"
  queue_is_empty
}

@test "an entry of scrontab stages afresh for each run, and writes back" {
  make_input
  alice 'scrontab -' <<TABLE
#SCRON --chdir=$W -w n2
* * * * * $TOP/bin/whence data/file >>out/log #PCC -p data -m ro #PCC -p out -m rw
TABLE
  await 90 has_lines 1 out/log
  alice 'echo changed >data/file'
  await 150 has_lines 2 out/log
  alice 'scrontab -r'
  equal "$(shared out/log | xargs)" "input@n2 changed@n2"
}
