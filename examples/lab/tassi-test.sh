#!/bin/sh
# The test_script of tassi.yaml. It runs on the first client, and can log in to every node.
set -e
echo hello >/scratch/file
[ "$(lfs getstripe -i /scratch/file)" = 7 ]
ssh data0 lctl dl | grep lustre-OST0007
lctl get_param -n 'osc.lustre-OST0007-*.import' | grep 'failover_nids.*192.168.70.10@tcp'
