# Private namespaces, and a real network file system with latency, for the tests, the demo and the
# benchmarks. All of it needs root. Whatever is started inside ends with the namespaces.

PATH=$PATH:/usr/sbin:/sbin
GLUSTER_PORT=24900

# await SECONDS COMMAND...: waits for the command to succeed. Its tries slow down, as they compete
# for the processors with what they wait for.
await() {
  local deadline=$((SECONDS + $1)) await_tries=0
  until "${@:2}" 2>/dev/null; do
    if ((SECONDS > deadline)); then
      echo "gave up waiting for: ${*:2}" >&2
      return 1
    fi
    if ((++await_tries < 4)); then sleep 0.05; elif ((await_tries < 8)); then sleep 0.15; else sleep 0.3; fi
  done
}

# Prints why there can be no sandbox here, if so.
sandbox_obstacle() {
  if ((EUID != 0)); then
    echo "it needs root"
  elif [[ ! -e /dev/fuse ]]; then
    echo "there is no /dev/fuse"
  elif ! unshare --net --mount --pid --uts --fork --mount-proc true 2>/dev/null; then
    echo "namespaces are not allowed here"
  fi
}

# sandbox_exec COMMAND...: replaces this process with the command, in new namespaces.
sandbox_exec() {
  exec unshare --net --mount --pid --uts --fork --kill-child --mount-proc "$@"
}

# Inside: makes the network work, and keeps daemons' scratch files off the machine.
sandbox_prepare() {
  ip link set lo up
  # getaddrinfo finds nothing on a host that has only 127.0.0.1.
  ip address add 10.99.0.1/32 dev lo
  mount -t tmpfs -o mode=755 scratch /run
  slow_fs_prepare
}

slow_fs_prepare() {
  local dir
  for dir in /var/log/glusterfs /var/lib/glusterd; do
    [[ ! -d $dir ]] || mount -t tmpfs -o mode=755 scratch "$dir"
  done
  mkdir -p /run/gluster
}

volume() {
  local name=$1 type=$2 below=$3
  shift 3
  printf 'volume %s\n  type %s\n' "$name" "$type"
  (($# == 0)) || printf '  option %s\n' "$@"
  [[ -z $below ]] || printf '  subvolumes %s\n' "$below"
  echo end-volume
}

is_listening() { [[ -n $(ss -Hltn "sport = $1") ]]; }
is_served() { mountpoint -q "$1" && stat -f "$1" >/dev/null; }

# slow_fs_serve BRICK MICROSECONDS: serves BRICK by GlusterFS, delaying each operation.
slow_fs_serve() {
  local tcp=("transport-type socket" "transport.address-family inet")
  {
    volume disk storage/posix "" "directory $1"
    volume delayed debug/delay-gen disk "delay-percentage $(($2 > 0 ? 100 : 0))" "delay-duration $2"
    volume locks features/locks delayed
    volume brick performance/io-threads locks {thread-count,{high,normal,low}-prio-threads}" 64"
    volume server protocol/server brick "${tcp[@]}" "transport.socket.bind-address 127.0.0.1" \
      "transport.socket.listen-port $GLUSTER_PORT" "rpc.outstanding-rpc-limit 256" \
      "auth.addr.brick.allow 127.0.0.1" "auth-path brick"
  } >/run/gluster/server.vol
  volume client protocol/client "" "${tcp[@]}" "remote-host 127.0.0.1" \
    "remote-port $GLUSTER_PORT" "remote-subvolume brick" >/run/gluster/client.vol
  glusterfsd -N -f /run/gluster/server.vol -l /run/gluster/server.log &
  await 30 is_listening "$GLUSTER_PORT"
}

# slow_fs_mount DIR: mounts it with a new client, whose caches are empty.
slow_fs_mount() {
  glusterfs -N -f /run/gluster/client.vol -l "/run/gluster/client-$BASHPID.log" "$1" &
  await 30 is_served "$1"
}

# nfs_serve DIR: serves it by kernel NFS, with root squash. Only in a guest: the kernel's threads
# outlive the namespaces.
nfs_serve() {
  modprobe -a nfsd nfsv4
  mount -t tmpfs scratch /var/lib/nfs
  mount -t nfsd nfsd /proc/fs/nfsd
  mkdir /var/lib/nfs/v4recovery
  touch /var/lib/nfs/{etab,rmtab}
  chmod 777 "$1"
  exportfs -o rw,root_squash,fsid=0,no_subtree_check "*:$1"
  rpc.mountd --no-nfs-version 3
  rpc.nfsd --no-nfs-version 3 --no-udp --grace-time 10 8
}

# nfs_mount DIR: with caches of its own.
nfs_mount() { mount -t nfs -o vers=4.2,nosharecache 127.0.0.1:/ "$1"; }
