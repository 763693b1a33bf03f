# Policies, and release. BENCH_PARTS chooses among the files of bench/policy/.

for part in ${BENCH_PARTS:-$(basename -s .bash "$REPO"/bench/policy/*.bash)}; do
  # shellcheck source=/dev/null
  source "$REPO/bench/policy/$part.bash"
done
