load ../lib/cli

warnings() { user millrace run -q "$@" -- true 2>&1 | grep -o 'symlinks lead.*' || true; }

@test "a link into another staged path, or to the node's own programs, gets no warning" {
  mkdir -p model/{snapshot/deep,blobs,blobs-old}
  touch model/blobs/{a,b}
  ln -s ../blobs/a model/snapshot/a
  ln -s "$T/model/./blobs//b" model/snapshot/deep/b
  ln -s /usr/bin/python3 model/snapshot/python
  has "$(warnings --ro model/snapshot)" "(2, such as a)"
  has "$(warnings --ro model/snapshot --ro model/blobs/a)" "(1, such as deep/b)"
  equal "$(warnings --ro model/snapshot --ro model/blobs)" ""

  ln -s ../blobs-old/a model/snapshot/old
  ln -s /usr/bin/../../shared/x model/snapshot/roundabout
  ln -s "$T/model/snapshot/../x" model/snapshot/up
  has "$(warnings --ro model/snapshot --ro model/blobs)" "(3, such as old)"
}

@test "a link that names its own tree by way of an alias gets no warning" {
  mkdir -p real/env
  ln -s real alias
  ln -s "$T/alias/env/python3" real/env/python
  equal "$(warnings --ro alias/env)" ""
}
