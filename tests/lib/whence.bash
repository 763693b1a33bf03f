#!/bin/bash
# whence FILE: reads it, and prints CONTENT@NODE if the descriptor that it read is on the cache of
# that node of the test cluster, or else CONTENT@shared.
set -eu
exec 3<"$1"
mount_id=$(sed -n 's/^mnt_id:\s*//p' /proc/$$/fdinfo/3)
place=shared
if [[ $(grep "^$mount_id " /proc/$$/mountinfo | cut -d ' ' -f 4) =~ /disks/([^/]+)/cache/ ]]; then
  place=${BASH_REMATCH[1]}
fi
echo "$(cat <&3)@$place"
