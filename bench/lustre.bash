# Four copytools on real Lustre, in one guest: lhsmtool_posix, one that does nothing,
# lhsmtool_millrace, and millraced with packs. LUSTRE_TREE names an install tree of Lustre.
#
# These make it shorter: BENCH_PARTS ("small large sparse blocked"), BENCH_FILES (1000),
# BENCH_BACKLOG (10000), BENCH_LARGE_MIB (256), BENCH_SPARSE_MIB (1024), and BENCH_ROUNDS (3), of all
# but the small files. BENCH_MAX_REQUESTS (3) is the coordinator's.

: "${LUSTRE_TREE:?it must name an install tree of Lustre; see docs/testing.md}"
"$REPO/scripts/install-packages" lab lab-more
ninja -C "$MILLRACE_BUILD" idle-copytool >&2
# shellcheck source=tests/lustre/lab.bash
source "$REPO/tests/lustre/lab.bash"
export MILLRACE_LAB=$SCRATCH/lab
trap '[[ ! -d $MILLRACE_LAB ]] || lab down; rm -rf --one-file-system "$SCRATCH"' EXIT
lustre_lab_up >&2
lustre_lab_install

mapfile -t settings < <(env | grep '^BENCH_')
lustre_lab_run "${settings[@]}" PATH=/opt/millrace/build:/usr/sbin:/usr/bin:/sbin:/bin \
  python3 bench/lustre/copytools.py </dev/null | while read -r name value; do sample "$name" "$value"; done

has_samples() { [[ -e $SCRATCH/samples-$1 ]]; }

for name in {small,large,sparse}_{archive,restore}_{posix,idle,lhsmtool,packs,verb} blocked_read_{posix,lhsmtool,packs}; do
  ! has_samples "$name" || figure "${name}_s" "$(median "$name")"
done
for name in files_per_pack{,_verb} still_waiting_{posix,lhsmtool,packs}; do
  ! has_samples "$name" || figure "$name" "$(median "$name")"
done

# For small files the goal is half of lhsmtool_posix's time, or 1.2 times the idle copytool's if
# that is more.
for tool in lhsmtool packs; do
  for way in archive restore; do
    if has_samples "small_${way}_$tool"; then
      own=$(median "small_${way}_$tool") posix=$(median "small_${way}_posix") idle=$(median "small_${way}_idle")
      figure "small_${way}_${tool}_speedup" "$posix / $own"
      figure "small_${way}_${tool}_vs_idle" "$own / $idle"
      figure "small_${way}_${tool}_vs_goal" "$own / ($posix / 2 > 1.2 * $idle ? $posix / 2 : 1.2 * $idle)" "<= 1"
    fi
    ! has_samples "large_${way}_$tool" ||
      figure "large_${way}_${tool}_speedup" "$(median "large_${way}_posix") / $(median "large_${way}_$tool")" ">= 1"
    ! has_samples "sparse_${way}_$tool" ||
      figure "sparse_${way}_${tool}_speedup" "$(median "sparse_${way}_posix") / $(median "sparse_${way}_$tool")" ">= 10"
  done
done
