/* A site's policies, read from files in robinhood v3's language. millrace-policy(1) describes it.
 * Nothing here depends on the machine, and nothing changes once it is read.
 *
 * Lists are linked by `next`, in the order of the text. A limit of 0 is none. */
#pragma once

#include "config/config.h"
#include "policy/source.h"

enum attribute {
    ATTRIBUTE_TREE,
    ATTRIBUTE_PATH,
    ATTRIBUTE_NAME,
    ATTRIBUTE_INAME,
    ATTRIBUTE_OWNER,
    ATTRIBUTE_GROUP,
    ATTRIBUTE_XATTR,
    ATTRIBUTE_OUTPUT,
    ATTRIBUTE_OST_POOL,
    ATTRIBUTE_STATUS,
    ATTRIBUTE_FILECLASS, /* only while it is read: it becomes the classes' definitions */
    ATTRIBUTE_TYPE,
    ATTRIBUTE_SIZE,
    ATTRIBUTE_DEPTH,
    ATTRIBUTE_DIRCOUNT,
    ATTRIBUTE_NLINK,
    ATTRIBUTE_ARCHIVE_ID,
    ATTRIBUTE_NO_ARCHIVE,
    ATTRIBUTE_NO_RELEASE,
    ATTRIBUTE_PROJID,
    ATTRIBUTE_OST_INDEX,
    ATTRIBUTE_STRIPE_COUNT,
    ATTRIBUTE_MIRROR_COUNT,
    ATTRIBUTE_MIRROR_STALE,
    ATTRIBUTE_UNKNOWABLE, /* one that only robinhood keeps */
    /* The rest are times, which are compared as ages. */
    ATTRIBUTE_LAST_ACCESS,
    ATTRIBUTE_LAST_MOD,
    ATTRIBUTE_LAST_MDCHANGE,
    ATTRIBUTE_CREATION,
    ATTRIBUTE_RM_TIME,
    /* And these may be "never". */
    ATTRIBUTE_LAST_ARCHIVE,
    ATTRIBUTE_LAST_CHECK,
    ATTRIBUTE_LAST_SUCCESS,
    ATTRIBUTE_LAST_ALERT,
};

/* Whether it is one of a file's traits on Lustre. */
bool attribute_is_trait(enum attribute attribute);

/* The outcomes of a comparison that pass it, as bits. */
enum { PASS_LESS = 1, PASS_EQUAL = 2, PASS_MORE = 4, PASS_ANY = 7 };

enum status_manager {
    MANAGER_NONE,
    MANAGER_BASIC,
    MANAGER_CHECKER,
    MANAGER_ALERTER,
    MANAGER_MODEGUARD,
    MANAGER_LHSM,
    MANAGER_BACKUP,
};

struct test {
    enum attribute attribute;
    unsigned passes;
    int64_t number;      /* ages are in seconds */
    const char *pattern; /* for fnmatch() */
    bool crosses_levels; /* it was written with ** */
    const char *xattr;
    enum status_manager manager; /* whose attribute it is */
    const struct policy *owner;  /* which keeps that, unless the archive or the file does */
    const char *name;            /* as it was written */
    const char *text;            /* the whole comparison */
    struct spot spot;
    struct test *next; /* among all that the files have */
};

enum condition_kind { CONDITION_TEST, CONDITION_NOT, CONDITION_ALL, CONDITION_ANY };

/* With no parts, CONDITION_ALL is true and CONDITION_ANY is false. */
struct condition {
    enum condition_kind kind;
    const struct test *test;
    const struct condition *parts;
    const struct condition *next;
    int64_t weight; /* how many conditions it has, with those of the classes that it names */
    int depth;
};

struct parameter {
    const char *name;
    const char *value; /* may have {placeholders} */
    struct spot spot;
    struct parameter *next;
};

struct class_parameters {
    const struct policy *policy;
    struct parameter *parameters;
    struct class_parameters *next;
};

struct fileclass {
    char *name;
    const struct condition *definition;
    bool is_unreported;
    struct class_parameters *parameters;
    struct fileclass *next;
};

struct class_list {
    const struct fileclass *fileclass;
    struct class_list *next;
};

enum action_kind {
    ACTION_UNSET,
    ACTION_NONE,
    ACTION_LOG,
    ACTION_ALERT,
    ACTION_UNLINK,
    ACTION_RMDIR,
    ACTION_MOVE,
    ACTION_COPY,
    ACTION_ENFORCE_MODE,
    ACTION_CHECKSUM,
    ACTION_COMMAND,
    ACTION_RESTRIPE,
    ACTION_MIRROR,
    ACTION_DRAIN,
    /* The rest need an archive. */
    ACTION_ARCHIVE,
    ACTION_RELEASE,
    ACTION_RESTORE,
    ACTION_REMOVE,
};

/* By kind: "unlink" and so on. */
extern const char *const action_names[];

struct action {
    enum action_kind kind;
    const char **words; /* of a command, followed by a NULL */
    struct spot spot;
};

struct rule {
    const char *name;
    struct spot spot;
    struct class_list *targets; /* NULL only for the default rule */
    const struct condition *condition;
    struct action action;
    struct parameter *parameters;
    struct rule *next;
};

struct exception {
    const struct condition *condition;
    const struct fileclass *fileclass; /* if it was an ignore_fileclass */
    struct spot spot;
    struct exception *next;
};

struct run_limits {
    int64_t count;
    int64_t bytes;
};

struct run_limits run_limits_tighter(struct run_limits a, struct run_limits b);

enum trigger_kind {
    TRIGGER_PERIODIC,
    TRIGGER_GLOBAL,
    TRIGGER_OST,
    TRIGGER_USER,
    TRIGGER_GROUP,
    TRIGGER_POOL,
    TRIGGER_PROJECT,
};

struct threshold {
    bool is_set;
    bool counts_entries; /* and not bytes */
    bool is_share;       /* `value` is in millionths of what the file system can hold */
    int64_t value;
};

struct trigger {
    enum trigger_kind kind;
    const char **names; /* of what its kind measures, followed by a NULL; NULL: all */
    int64_t interval_ms;
    int64_t rest_ms;            /* after it has fired */
    struct threshold high, low; /* without them, a run takes all that `names` have */
    bool alerts_high, alerts_low;
    struct run_limits limits;
    struct parameter *parameters;
    struct spot spot;
    struct trigger *next;
};

struct sort_order {
    const struct test *by; /* NULL: by path */
    bool is_descending;
};

enum role { ROLE_NONE, ROLE_ARCHIVE, ROLE_RELEASE, ROLE_REMOVED };

struct policy {
    char *name; /* in lower case */
    struct spot spot;
    enum status_manager manager;
    enum role role; /* with ROLE_REMOVED, it acts on the archive's copies of deleted files */
    const struct condition *scope;
    struct exception *exceptions;
    struct rule *rules;
    const struct rule *default_rule;
    struct trigger *triggers;

    struct action action;
    struct parameter *parameters;
    struct sort_order order;
    struct run_limits limits;
    struct run_limits rate; /* in each period */
    int64_t period_ms;
    int64_t threads;
    int64_t timeout_ms;
    int64_t error_share; /* in millionths; 0: it never stops itself */
    int64_t error_count;
    struct action before, after; /* commands, for each run */

    size_t index; /* in the list */
    struct policy *next;
};

struct policies {
    struct policy *first;
    size_t count;
    struct fileclass *classes;
    struct test *tests;
    struct exception *hidden; /* from every policy, with all that is below it */
    const char *fs_path;      /* NULL: the files name no file system */
    struct spot fs_path_spot;
    const char *changelog_user; /* as that setting has it; NULL: there is no ChangeLog block */
    bool access_is_only_atime;
    int64_t set_mask, clear_mask; /* modeguard's */

    struct strings files;
    struct arena arena;
};

/* Reads `file`, or if that is NULL what `config` holds and names. `warnings` hears of what is
 * probably a mistake, and `notices`, once, of the settings that have no meaning here. */
struct policies *policies_load(const struct config *config, const char *file,
                               const struct reporter *warnings, const struct reporter *notices,
                               struct error *err);
void policies_free(struct policies *policies);
DEFINE_AUTO(policies, policies_free)

struct policy *policies_find(const struct policies *policies, const char *name, struct error *err);
/* What `rule`, which is one of this policy's, does. */
const struct action *policy_action(const struct policy *policy, const struct rule *rule);
