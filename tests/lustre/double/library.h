/* The stand-in for liblustreapi. Its functions are declared from the adapter's own lists, which
 * ../abi.bats holds to Lustre's headers. It is preloaded, so that it is found by its name, and can
 * give the double Lustre's type and handles. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "call.h"
#include "fs/lustre/agent_api.h"
#include "fs/lustre/changelog_api.h"
#include "fs/lustre/files_api.h"
#include "fs/lustre/hsm.h"
#include "fs/lustre/layout_api.h"
#include "fs/lustre/pcc.h"
#include "fs/lustre/pcc_api.h"

#define DECLARE(result, name, parameters, optional) result llapi_##name parameters;
LLAPI_QUIET_FUNCTIONS(DECLARE)
LLAPI_FILES_FUNCTIONS(DECLARE)
LLAPI_HSM_FUNCTIONS(DECLARE)
LLAPI_AGENT_FUNCTIONS(DECLARE)
LLAPI_CHANGELOG_FUNCTIONS(DECLARE)
LLAPI_LAYOUT_FUNCTIONS(DECLARE)
LLAPI_PCC_FUNCTIONS(DECLARE)

/* These return 0 or a negative errno. With no `path`, it is the mount that $LUSTRE_DOUBLE names. */
int double_call(int fd, struct call *call);
int double_call_at(const char *path, struct call *call);
/* For a call whose answer does not matter. */
#define CALL(name, ...) (&(struct call){name, {__VA_ARGS__}, ""})

/* The index of an MDT with such a name as lustre-MDT0001, or -1. */
int double_mdt(const char *name);
int double_open_fid(int mount, struct llapi_fid fid, int flags);
