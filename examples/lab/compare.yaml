# A bug in Debian's tree, a reproducer, and a patch.
#
#   millrace-lab compare examples/lab/compare.yaml
#
# `tree -h` gives sizes four columns, but writes 10,235 bytes as "10.0K".
base: {debian: bookworm, unpack_only: true}
kernel: linux-image-cloud-amd64

software:
  - source: tree
    version: 2.1.0-1
    patches: [tree-width.patch]
    build: |
      make CFLAGS="-O2 -std=c11 -D_FILE_OFFSET_BITS=64"
      install -D tree "$DESTDIR/usr/bin/tree"

nodes:
  node: {memory: 256M}

test:
  - name: a size just under 10K fits its column
    run: |
      mkdir /tmp/sizes
      truncate -s 10235 /tmp/sizes/file
      tree -h /tmp/sizes | tee /tmp/listing
      grep -qF '[ 10K]  file' /tmp/listing
