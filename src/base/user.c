#include "base/user.h"

#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/text.h"

struct account {
    struct passwd entry;
    char strings[16 << 10];
};

static bool find_account(uid_t uid, struct account *account)
{
    struct passwd *found;
    return getpwuid_r(uid, &account->entry, account->strings, sizeof(account->strings), &found) ==
               0 &&
           found;
}

static struct user *allocate(uid_t uid, gid_t gid, struct error *err)
{
    struct user *user = malloc(sizeof(*user) + NGROUPS_MAX * sizeof(gid_t));
    if (user)
        *user = (struct user){.uid = uid, .gid = gid};
    else
        error_memory(err);
    return user;
}

static int compare_groups(const void *a, const void *b)
{
    return (*(const gid_t *)a > *(const gid_t *)b) - (*(const gid_t *)a < *(const gid_t *)b);
}

static struct user *with_groups(struct user *user, int count, struct error *err)
{
    if (count < 0) {
        error_set(err, EINVAL, "cannot list the groups of uid %u", user->uid);
        free(user);
        return NULL;
    }
    user->group_count = (size_t)count;
    qsort(user->groups, user->group_count, sizeof(gid_t), compare_groups);
    return user;
}

struct user *user_current(struct error *err)
{
    struct user *user = allocate(geteuid(), getegid(), err);
    return user ? with_groups(user, getgroups(NGROUPS_MAX, user->groups), err) : NULL;
}

struct user *user_lookup(uid_t uid, gid_t gid, struct error *err)
{
    struct account account;
    if (!find_account(uid, &account)) {
        error_set(err, ENOENT, "this machine knows no user with uid %u", uid);
        return NULL;
    }
    int room = NGROUPS_MAX;
    gid = gid == USER_OWN_GID ? account.entry.pw_gid : gid;
    struct user *user = allocate(uid, gid, err);
    return user ? with_groups(user, getgrouplist(account.entry.pw_name, gid, user->groups, &room),
                              err)
                : NULL;
}

int user_find_uid(const char *name, uid_t *uid, struct error *err)
{
    struct account account;
    struct passwd *found;
    int64_t number;
    if (text_to_number(name, UINT32_MAX - 1, &number))
        *uid = (uid_t)number;
    else if (getpwnam_r(name, &account.entry, account.strings, sizeof(account.strings), &found) ==
                 0 &&
             found)
        *uid = account.entry.pw_uid;
    else
        return error_set(err, ENOENT, "there is no user named %s", name);
    return 0;
}

char *user_name(uid_t uid, struct error *err)
{
    struct account account;
    if (find_account(uid, &account))
        return text_format(err, "%s", account.entry.pw_name);
    return text_format(err, "%u", uid);
}

char *user_home(uid_t uid, struct error *err)
{
    struct account account;
    return text_format(err, "%s", find_account(uid, &account) ? account.entry.pw_dir : "/");
}

int user_become(const struct user *user, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        setgroups(user->group_count, user->groups) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        syscall(SYS_capset, &header, none) < 0)
        return error_sys(err, "cannot become uid %u", user->uid);
    return 0;
}

int user_borrow_ids(const struct user *user, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, held) < 0 || setgroups(user->group_count, user->groups) < 0)
        return error_sys(err, "cannot take the ids of uid %u", user->uid);
    setfsgid(user->gid);
    setfsuid(user->uid);
    /* Changing the file system uid has just cleared the capabilities that concern files. */
    if (syscall(SYS_capset, &header, held) < 0)
        return error_sys(err, "cannot take the ids of uid %u", user->uid);
    return 0;
}
