# Our declarations of NVML, against NVIDIA's header from conda-forge.
load ../lib/common
load ../lib/conda

compile() {
  cc -fsyntax-only -Werror=cast-function-type -Wno-deprecated-declarations -I "$1" -isystem "${HEADER%/*}" "$REPO/tests/gpu/abi.c"
}

@test "functions, structures and constants agree with nvml.h, and a slip is noticed" {
  cd "$BATS_TEST_TMPDIR"
  conda_create "$PWD/nvml" cuda-nvml-dev
  HEADER=$(find "$PWD/nvml" -name nvml.h -print -quit)
  compile "$REPO/src"
  mkdir gpu
  sed 's/unsigned pid;/uint64_t pid;/; s/unsigned \*, uint64_t)/unsigned *, unsigned)/' "$REPO/src/gpu/nvml_api.h" >gpu/nvml_api.h
  run ! compile .
  has "$output" cast-function-type
  has "$output" "static assertion failed"
}
