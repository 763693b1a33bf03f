# The layers that make up a system. Each recipe starts in an empty directory, which will be $LAYER.

need() { command -v "$1" >/dev/null || fail "this needs $1; install the package $2"; }

# use_index DIR: makes apt read that index, and none of this machine's sources, packages or hooks.
use_index() {
  need apt-get apt
  mkdir -p apt/{archives/partial,empty}
  : >apt/status
  cat >apt/apt.conf <<CONF
#clear APT::Update; #clear DPkg::Post-Invoke; #clear APT::Architectures; #clear APT::Default-Release;
APT { Architecture "amd64"; Install-Recommends "false"; Sandbox::User "$(id -un 2>/dev/null)"; };
Acquire { Languages "none"; GzipIndexes "false"; Retries "3"; };
Acquire::IndexTargets::deb { DEP-11::DefaultEnabled "false"; Contents-deb::DefaultEnabled "false"; };
Debug::NoLocking "true";
Dir::Etc { SourceList "$1/sources.list"; SourceParts "$PWD/apt/empty"; };
Dir::Etc { Preferences "/dev/null"; PreferencesParts "$PWD/apt/empty"; };
Dir::State { Lists "$1/lists"; Status "$PWD/apt/status"; Extended_States "$PWD/apt/states"; };
Dir::Cache { Archives "$PWD/apt/archives"; PkgCache "$PWD/apt/packages.bin"; SrcPkgCache ""; };
CONF
  APT=(-c "$PWD/apt/apt.conf" -q)
}

apt_get() {
  apt-get "${APT[@]}" -y "$@" ||
    fail "if the mirror has moved on since its index was read, run: millrace-lab cache update"
}

# needs_of PACKAGE PATTERN: those of its dependencies that match.
needs_of() { apt-cache "${APT[@]}" depends "$1" | sed -nE "s/^ *Depends: ($2)\$/\1/p"; }

# unpack DIR PACKAGE_FILE...
unpack() {
  local file
  for file in "${@:2}"; do
    dpkg-deb --fsys-tarfile "$file" |
      tar -xp -C "$1" --keep-directory-symlink --exclude=./usr/share/{doc,info,locale,man}/\*
  done
}

# A root directory with /usr merged.
new_root() {
  mkdir -p "$1"/usr/{bin,lib,lib64,sbin}
  ln -s usr/{bin,lib,lib64,sbin} "$1"
}

# make_index deb|deb-src RELEASE MIRROR
make_index() {
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  [[ -e $keyring ]] || fail "this needs $keyring; install the package debian-archive-keyring"
  echo "$1 [signed-by=$keyring] ${3:-http://deb.debian.org/debian} $2 main" >sources.list
  if [[ -z $3 && $2 != sid && $2 != unstable ]]; then
    echo "$1 [signed-by=$keyring] http://deb.debian.org/debian-security $2-security main" >>sources.list
  fi
  mkdir -p lists/partial
  use_index "$PWD"
  apt-get "${APT[@]}" -o APT::Update::Error-Mode=any -o Dir::Cache::PkgCache= update
  cat lists/*Release | sha256sum | cut -d ' ' -f 1 >sha256
  chmod 755 lists/partial
  rm -r apt
}

# unpack_base INDEX PACKAGE...: does by hand the little that maintainer scripts must do.
unpack_base() {
  use_index "$1"
  apt_get install --download-only '?essential' "${@:2}"
  new_root root
  unpack root apt/archives/*.deb
  cp root/usr/share/base-passwd/passwd.master root/etc/passwd
  cp root/usr/share/base-passwd/group.master root/etc/group
  [[ ! -e root/usr/bin/mawk ]] || ln -sf mawk root/usr/bin/awk
  rm -rf root/var/{run,lock}
  ln -s /run /run/lock root/var
  ln -s ../proc/self/mounts root/etc/mtab
  basename -s .deb apt/archives/*.deb | sed 's/%3a/:/' >packages
  rm -r apt
}

# install_base INDEX PACKAGE...
install_base() {
  need mmdebstrap mmdebstrap
  ((EUID == 0)) || fail "installing a base needs root; build it as root in this cache, or set unpack_only"
  # Its mounts must end with it, however it ends.
  unshare --mount mmdebstrap --mode=root --variant=essential --architectures=amd64 --include="${*:2}" \
    --dpkgopt={force-unsafe-io,path-exclude=/usr/share/{doc,info,locale}/\*} "" root - <"$1/sources.list"
  dpkg-query --admindir=root/var/lib/dpkg -W -f '${Package}_${Version}_${Architecture}\n' >packages
}

# make_root unpack|install INDEX PACKAGE...
make_root() {
  # Its setuid programs are for the nodes alone.
  mkdir -m 700 private
  cd private || exit
  "$1_base" "$2" kmod mount netbase mawk "${@:3}"
  mv packages ..
  cd ..
}

# pack DIR IMAGE FREE_MIB: an ext4 image with the directory's files. A user's own become root's.
pack() {
  local as_root=() used
  need mke2fs e2fsprogs
  ((EUID == 0)) || { need fakeroot fakeroot && as_root=(fakeroot); }
  used=$(du -sm --apparent-size "$1" | cut -f 1)
  "${as_root[@]}" mke2fs -q -t ext4 -b 4096 -m 0 -J size=16 -O ^metadata_csum_seed \
    -E root_owner=0:0,lazy_itable_init=0,lazy_journal_init=1 -d "$1" "$2" $((used * 3 / 2 + $3))M
}

# make_disk unpack|install INDEX PACKAGE..., or make_disk copy DIR
make_disk() {
  local root=$2
  if [[ $1 != copy ]]; then
    make_root "$@"
    root=private/root
  fi
  pack "$root" root.img 8192
  rm -rf --one-file-system private
}

# gather DIR MODULE...: copies them and what they need there, named in the order of loading.
gather() {
  local name file count=100
  mkdir -p "$1"
  for name in "${@:2}"; do
    modprobe -C /dev/null -d "$PWD/tree" -S "$(<version)" --show-depends "$name" 2>/dev/null || true
  done | sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' | while read -r file; do
    case $file in
    *.xz) xz -dc "$file" ;;
    *.zst) zstd -dc "$file" ;;
    *.gz) gzip -dc "$file" ;;
    *) cat "$file" ;;
    esac >"$1/$((count += 1))-${file##*/}"
  done
}

# make_kernel package INDEX PACKAGE, or make_kernel own IMAGE MODULES
make_kernel() {
  local modules real
  need depmod kmod
  new_root tree
  if [[ $1 == package ]]; then
    use_index "$2"
    real=$(needs_of "$3" 'linux-image-.*' || true)
    (cd apt/archives && apt_get download "${real:-$3}")
    unpack tree apt/archives/*.deb
    basename -s .deb apt/archives/*.deb >packages
    mv tree/boot/vmlinuz-* vmlinuz || fail "$3 holds no kernel"
  else
    cp "$2" vmlinuz
    mkdir tree/lib/modules
    cp -R --reflink=auto "$3" tree/lib/modules
  fi
  chmod 644 vmlinuz
  modules=$(echo tree/lib/modules/*)
  echo "${modules##*/}" >version
  depmod -b tree "$(<version)"
  gather early/modules/first virtio_pci virtio_blk virtio_console virtio_net crc32c_generic ext4
  gather early/modules/xfs xfs
  pack "$modules" modules.img 2048
  rm -rf apt tree
}

# make_boot KERNEL_LAYER AGENT
make_boot() {
  need cpio cpio
  cp -R "$1/early" .
  install "$2" early/init
  (cd early && find . | cpio --quiet -o -H newc -R 0:0) >initrd
  rm -r early
  ln -s "../${1##*/}"/{vmlinuz,modules.img} .
}

# make_headers INDEX KERNEL_VERSION
make_headers() {
  use_index "$1"
  new_root tree
  # shellcheck disable=SC2046 # They are the names of packages.
  (cd apt/archives && apt_get download "linux-headers-$2" $(needs_of "linux-headers-$2" 'linux-(headers|kbuild)-.*'))
  unpack tree apt/archives/*.deb
  sed -i "s|/usr/src/|$LAYER/tree/usr/src/|" "tree/usr/src/linux-headers-$2/Makefile"
  ln -s "tree/usr/src/linux-headers-$2" build
  rm -r apt
}

# make_source INDEX PACKAGE VERSION: a repository with one commit, whose id depends only on the files.
make_source() {
  need dpkg-source dpkg-dev
  use_index "$1"
  (cd apt/archives && apt_get source --only-source --download-only "$2${3:+=$3}")
  sed -n 's/^Version: //p' apt/archives/*.dsc | head -n 1 >version
  dpkg-source -x apt/archives/*.dsc tree
  rm -rf tree/.pc tree/.git
  export GIT_DIR=$PWD/git GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
  export GIT_{AUTHOR,COMMITTER}_{NAME=lab,EMAIL=lab@localhost,DATE='2000-01-01T00:00:00Z'}
  git init -q --bare
  echo '* -text -filter -ident' >git/info/attributes
  git -C tree --work-tree=. add -f .
  git commit-tree -m "$2" "$(git write-tree)" >commit
  rm -r apt tree
}
