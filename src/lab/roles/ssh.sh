# shellcheck shell=sh
# Lets anyone in the cluster log in to these nodes as root, as mpiexec and pdsh need.
#: include sharing
#: packages openssh-server openssh-client

role_prepare() {
  need_own_root ssh
  rm -f /etc/ssh/ssh_host_* /etc/ssh/ssh_config
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  # The network has no way in, so root needs no password.
  sed -i 's/^root:[^:]*:/root::/' /etc/passwd /etc/shadow
  printf '%s\n' "HostKey /etc/ssh/ssh_host_ed25519_key" "PermitRootLogin yes" "PermitEmptyPasswords yes" \
    "AllowUsers root" "Subsystem sftp internal-sftp" "SetEnv PATH=$PATH" >/etc/ssh/sshd_config
  # The default key exchange takes seconds under emulation.
  printf '%s\n' "StrictHostKeyChecking no" "UserKnownHostsFile /dev/null" "LogLevel ERROR" \
    "KexAlgorithms curve25519-sha256" >/etc/ssh/ssh_config
}

role_start() {
  mkdir -p /run/sshd
  /usr/sbin/sshd
}
