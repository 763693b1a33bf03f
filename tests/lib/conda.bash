# Programs from conda-forge, for the opt-in suites. Downloads stay in micromamba's own cache.

# conda_create DIR PACKAGE...: skips the test if that cannot be done.
conda_create() {
  local said
  command -v micromamba >/dev/null || skip "it needs micromamba"
  said=$(micromamba create -q -y --always-copy --override-channels -c conda-forge -p "$@" 2>&1) ||
    skip "conda-forge's ${*:2} cannot be installed: $(tail -n 1 <<<"$said")"
}
