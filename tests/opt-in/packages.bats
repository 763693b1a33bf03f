# Builds the last commit's packages, and runs a staged job from them in a root that has nothing else.
load ../lib/common

setup_file() {
  TOP=$(mktemp -d /var/tmp/millrace-test.XXXXXX)
  export TOP ROOT=$TOP/root OBSTACLE
  OBSTACLE=$(sandbox_obstacle)
  [[ -e /etc/debian_version ]] || OBSTACLE="it needs Debian"
  [[ -z $OBSTACLE ]] || return 0
  "$REPO/scripts/install-packages" package-checks
  "$REPO/scripts/package" --output "$TOP/packages" deb 2>"$TOP/build.log" || ! tail -n 30 "$TOP/build.log"
  make_root 2>"$TOP/root.log" || ! tail -n 30 "$TOP/root.log"
}

teardown_file() { remove_tree "$TOP"; }
setup() { [[ -z $OBSTACLE ]] || skip "$OBSTACLE"; }

make_root() {
  local mirror
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | grep -m 1 '^http')
  unshare --mount mmdebstrap --variant=apt --aptopt="$(apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' || true)" \
    --include=slurmctld,slurmd,slurm-client,munge,iproute2,procps,systemd,git,ca-certificates \
    "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$ROOT" "$mirror"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$ROOT/usr/sbin/policy-rc.d"
  echo 127.0.0.1 localhost >"$ROOT/etc/hosts"
  cp -r "$TOP/packages" "$BATS_TEST_DIRNAME/packages.yaml" "$ROOT/srv"
  git clone -q --no-local --bare "$REPO" "$ROOT/srv/millrace.git"
}

# in_root SCRIPT: not chroot, as the lab joins mount namespaces, and would land at this machine's root.
in_root() {
  env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive ${http_proxy:+"http_proxy=$http_proxy"} \
    unshare --mount --pid --fork --kill-child bash -ec 'mount --bind "$0" "$0"; cd "$0"
      mount -t proc proc proc; mount --rbind /dev dev; mount --rbind /sys sys
      pivot_root . mnt; umount --lazy /mnt; cd /srv; bash -eo pipefail -c "$1"; exit' "$ROOT" "$1" 3>&-
}

@test "lintian accepts the Debian packages" {
  lintian --allow-root --fail-on error,warning "$TOP"/packages/*.deb
}

@test "installed in a clean root, they stage a job, have sound units, and leave when they are purged" {
  in_root 'apt-get update -qq; apt-get install -qq --no-install-recommends ./packages/millrace{,-daemon,-slurm,-lab,-lore}_*.deb'
  equal "$(in_root 'systemd-analyze verify --man=no millraced@node.service millrace-gate@data.service' 2>&1 |
    sed /FileDescriptorStorePreserve/d)" ""
  in_root 'test -d /etc/millrace/gate; millrace-lab run packages.yaml'
  has "$(in_root 'millrace-lore -i lore.db index millrace.git; millrace-lore -i lore.db search packages')" 'commit '
  in_root 'apt-get purge -qq "millrace*"'
  equal "$(find "$ROOT"/{etc,usr,lib} -name '*millrace*')" ""
}

@test "a user's clone installs into their home, and works from there once the clone is gone" {
  in_root 'git -C millrace.git show HEAD:scripts/install-packages | bash -s build
    useradd -m -K HOME_MODE=755 builder; chown -R builder millrace.git'
  in_root 'runuser -l builder -c "git clone -q /srv/millrace.git && cd millrace &&
    meson setup build --prefix ~/.local -Dspank=enabled -Doptimization=1 -Ddebug=false && meson install --quiet -C build && rm -rf ~/millrace"'
  has "$(in_root 'runuser -l builder -c ".local/bin/millrace run --ro /usr/include/slurm -- findmnt /usr/include/slurm"')" millrace
  # The node daemon runs no worker that another could change.
  in_root 'rm -rf cluster homes; chown -R root: /home/builder; PATH=/home/builder/.local/bin:/home/builder/.local/sbin:$PATH millrace-lab run packages.yaml'
}

@test "rpmbuild makes packages with the same programs, and the plugin is of the site's Slurm" {
  mkdir -p "$TOP/slurm/include"
  cp -r /usr/include/slurm "$TOP/slurm/include"
  sed -i 's/^\(#define SLURM_VERSION_NUMBER\) 0x.*/\1 0x630b00/' "$TOP"/slurm/include/slurm/*.h
  "$REPO/scripts/package" --output "$TOP/rpms" --slurm "$TOP/slurm" rpm 2>"$TOP/rpm.log" || ! tail -n 30 "$TOP/rpm.log"
  names() { grep -E '/(s?bin|lib[^/]*|man)/.*millrace[^/]*$' | sed 's|.*/||; s/\.gz$//' | sort -u; }
  for name in millrace{,-daemon,-slurm,-lab,-lore}; do
    equal "$(rpm -qlp "$TOP/rpms/$name"-[0-9]*.rpm | names | grep -vx millrace)" \
      "$(dpkg --fsys-tarfile "$TOP/packages/$name"_*.deb | tar -t | names | grep -vx millrace)"
  done
  rpm2cpio "$TOP"/rpms/millrace-slurm-[0-9]*.rpm | grep -ac '@(#)millrace [0-9.]* 0x630b00'
}
