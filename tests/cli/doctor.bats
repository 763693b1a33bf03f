# millrace doctor on one host. tests/slurm and tests/lustre have its other checks.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue
load ../lib/doctor

@test "a sound site has no complaint, and doctor changes nothing" {
  scenario() {
    start
    before=$(describe home && describe ark)
    is_healthy
    equal "$(describe home && describe ark)" "$before"
    has "$(millrace doctor)" "0 problems, 0 warnings"
    manager_start
    catch_up
    is_healthy
    manager_kill
    finds '^problem manager .*start millraced manager'
  }
  sandboxed
}

@test "a configuration that is missing, misspelt, open to others or without TLS is named" {
  scenario() {
    finds '^warning configuration .*there is none'
    CONFIGURE='dashboard { listen = 10.99.0.1 }' manage
    finds '^warning dashboard .*without TLS'
    chmod 666 home/millrace.conf
    finds '^problem configuration .*chmod go-w'
    configure 'cache { sise = 1G }'
    finds "^problem configuration .*did you mean 'size'"
  }
  sandboxed
}

@test "a cache that is open, another's, replaceable, too large or read-only is named" {
  scenario() {
    mkdir home disk
    mount -t tmpfs -o size=10M,mode=755 small disk
    configure "cache { directory = $T/disk/cache }"
    millrace cache list
    is_healthy
    chmod 755 disk/cache
    finds '^problem cache .*others can enter.*chmod 700'
    chmod 700 disk/cache
    chmod 777 disk
    finds '^problem cache .*anyone could replace'
    chmod 755 disk
    head -c 5M /dev/zero >disk/other
    finds '^warning cache .*may grow to 8.0 MiB.*lower cache'
    chown "$USER_ID" disk/cache
    finds "^problem cache .*belongs to uid $USER_ID"
    mount -o remount,ro disk
    finds '^problem cache .*read-only'
  }
  sandboxed
}

@test "an archive that is not mounted, read-only or full, a lost tree and a damaged catalog are named" {
  scenario() {
    mkdir ark
    mount -t tmpfs -o size=4M small ark
    start pack_size=2M
    millrace scan -q
    is_healthy
    head -c 3M /dev/zero >ark/other
    finds '^problem archive .*less than a pack'
    mount -o remount,ro ark
    finds '^problem archive .*cannot be written'
    umount ark
    rmdir fs
    head -c 8K /dev/urandom >home/catalog.db
    finds '^problem archive .*there is no archive at' '^problem file system' '^problem catalog .*millrace scan'
  }
  sandboxed
}

@test "an archive that only root may write is no problem when another asks" {
  scenario() {
    start
    chmod -R go+rX home ark
    DOCTOR_RUNNER=user is_healthy
  }
  sandboxed
}

@test "released files without their gate are named" {
  need_images ext4
  scenario() {
    mkdir fs
    make_image ext4 image
    millrace-gate mount "$DEVICE" fs
    start
    make_files fs/data 1 64K
    millrace archive -q && millrace release -q fs/data
    has "$(millrace doctor)" "it guards"
    umount fs
    await 10 no_gate
    mount "$DEVICE" fs
    finds '^problem gate .*read as zeros.*millrace-gate mount'
  }
  sandboxed
}

@test "the bundle has the findings and the settings, but no secret, and replaces no file" {
  scenario() {
    mkdir home fs
    printf '#!/bin/sh\necho "cannot log in with $1" >&2; exit 1\n' >./get
    chmod +x get
    configure "filesystem { path = $T/fs }
catalog { postgres = 'host=$T password=SECRET1 SECRET2' }
archive { id = 1; url = s3://bucket/site; endpoint = http://me:SECRET3@127.0.0.1:9 }
archive { id = 2; url = command:; put_command = 'true {key} {file}'; remove_command = 'true {key}'
  list_command = true; get_command = '$T/get SECRET4 {key} {file}' }
queue { alert_command = /hooks/SECRET5 } # SECRET6"
    export AWS_ACCESS_KEY_ID=SECRET7 AWS_SECRET_ACCESS_KEY=SECRET8
    refused SECRET3 millrace doctor --bundle report.json
    lacks "$(<report.json)" SECRET
    equal "$(jq -r '.settings[] | select(.name == "url") | .value' report.json | xargs)" "s3://bucket/site command:"
    equal "$(jq -r '.findings[] | select(.status == "problem") | .check' report.json | xargs)" "catalog archive archive"
    equal "$(stat -c %a report.json)" 600
    refused "File exists" millrace doctor --bundle report.json
    configure 'catalog { SECRET9'
    refused "nothing else is checked" millrace doctor --bundle second.json
    lacks "$(<second.json)" SECRET
  }
  sandboxed
}
