/* A user's credentials. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

struct user {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[]; /* sorted */
};

DEFINE_AUTO(user, free)

/* The caller's own. */
struct user *user_current(struct error *err);
/* For user_lookup(): the group that the user logs in with. */
#define USER_OWN_GID ((gid_t)-1)
/* With the groups that this machine's user database gives `uid`. */
struct user *user_lookup(uid_t uid, gid_t gid, struct error *err);
/* Takes a name or a number. */
int user_find_uid(const char *name, uid_t *uid, struct error *err);
/* The login name, or else the number, for the caller to free. */
char *user_name(uid_t uid, struct error *err);
/* The home directory, or else "/", for the caller to free. */
char *user_home(uid_t uid, struct error *err);

/* Gives up root, for good and in the whole process: ids, groups and capabilities. Afterwards the
 * user can neither trace the process nor reach its descriptors. */
int user_become(const struct user *user, struct error *err);
/* Takes the user's file system ids and groups but stays root in all else, capabilities included.
 * Only for a process that mounts something which should reach a file server as that user. */
int user_borrow_ids(const struct user *user, struct error *err);
