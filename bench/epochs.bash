# What a job of five epochs reads from the OSTs: unstaged, attached to PCC, and in a mounted view.
# LUSTRE_TREE names an install tree of Lustre 2.16 or later. BENCH_PLOT names a file for the plot
# (build/epochs.svg), and BENCH_DATASET_MIB (128) sets the size.

: "${LUSTRE_TREE:?it must name an install tree of Lustre; see docs/testing.md}"
"$REPO/scripts/install-packages" lab lab-more
# shellcheck source=tests/lustre/lab.bash
source "$REPO/tests/lustre/lab.bash"
export MILLRACE_LAB=$SCRATCH/lab
trap '[[ ! -d $MILLRACE_LAB ]] || lab down; rm -rf --one-file-system "$SCRATCH"' EXIT
lustre_lab_up >&2
lustre_lab_install

lustre_lab_run PATH=/opt/millrace/build:/usr/sbin:/usr/bin:/sbin:/bin \
  python3 bench/lustre/epochs.py "${BENCH_DATASET_MIB:-128}" </dev/null >runs.json
python3 "$REPO/bench/lustre/epochs_plot.py" <runs.json >"${BENCH_PLOT:-$REPO/build/epochs.svg}"

read_mib() { jq ".$1.samples[-1][1] / 1048576" runs.json; }
for name in unstaged pcc view; do
  figure "${name}_ost_read_mib" "$(read_mib "$name")"
  figure "${name}_epochs_that_read_osts" "$(jq "[.$name.epochs[] | select(.ost_bytes > 0)] | length" runs.json)"
done
figure pcc_traffic_saved "$(read_mib unstaged) / $(read_mib pcc)" ">= 4.5"
