/* The expressions of `millrace find`, which follow GNU find's. */
#pragma once

#include <regex.h>

#include "cmd/accounts.h"
#include "cmd/managed.h"
#include "cmd/sheet.h"
#include "fs/lustre/layout_targets.h"
#include "fs/lustre/layout_traits.h"

/* Wide enough for any time in nanoseconds, and for any count times any unit. */
typedef __int128 find_number;

enum find_kind {
    FIND_AND,
    FIND_OR,
    FIND_LIST,
    FIND_NOT,
    FIND_TRUE,
    FIND_FALSE,
    FIND_RANGE, /* `field` is from `least` to `most` */
    FIND_SET,   /* bit number `field` is set in `bits` */
    FIND_GLOB,  /* `field` matches `text`, with fnmatch() flags in `bits` */
    FIND_REGEX,
    FIND_PERM, /* `text` starts with the operator; the modes are `bits` and `directory_bits` */
    FIND_EMPTY,
    FIND_NO_OWNER, /* `field` has no name */
    FIND_OST,      /* one of its OSTs is among `osts` */
    FIND_POOL,
    FIND_PROJECT, /* is from `least` to `most` */
    /* From here on they have effects. */
    FIND_PRUNE,
    FIND_QUIT,
    FIND_PRINT,
    FIND_PRINT0,
    FIND_PRINTF,
    FIND_LS,
};

enum find_field {
    FIND_ATIME,
    FIND_CTIME,
    FIND_MTIME,
    FIND_UID,
    FIND_GID,
    FIND_SIZE,
    FIND_LINKS,
    FIND_INODE,
    FIND_TYPE, /* the top four bits of the mode */
    FIND_STATE,
    FIND_NAME,
    FIND_PATH,
    FIND_TARGET,
};

struct find_node {
    enum find_kind kind;
    enum find_field field;
    find_number least, most;
    unsigned bits, directory_bits;
    const char *text; /* one of the program's arguments */
    regex_t *regex;
    struct osts *osts;
    struct find_node *operands;
    struct find_node *next;
};

void find_node_free(struct find_node *node);
DEFINE_AUTO(find_node, find_node_free)

struct find_plan {
    struct find_node *expression;
    int min_depth, max_depth;
    bool is_depth_first;
    bool prunes;
    enum sheet_format format;
};

/* Reads the NULL-terminated `words`, and adds -print if they have no action. Fails with EINVAL for
 * bad usage, and with ECANCELED at --help. */
int find_parse(char **words, struct find_plan *plan, struct error *err);

/* These read a test's argument into a node that has its kind and field. */
int find_read_count(const char *text, struct find_node *node, struct error *err);
int find_read_size(const char *text, struct find_node *node, struct error *err);
/* An age in units of `unit` seconds, counted back from `origin`. */
int find_read_age(const char *text, find_number origin, int unit, struct find_node *node,
                  struct error *err);
int find_read_moment(const char *text, find_number *moment, struct error *err);
int find_read_set(const char *text, struct find_node *node, struct error *err);
int find_read_perm(const char *text, struct find_node *node, struct error *err);
int find_read_regex(const char *text, reg_syntax_t syntax, struct find_node *node,
                    struct error *err);
find_number find_value(const struct catalog_item *item, enum find_field field);

/* One name, as it is tested and printed. */
struct find_subject {
    const struct catalog_item *item;
    const char *path;  /* as it is shown */
    const char *start; /* the starting point, as it is shown */
    const char *below; /* the path below that */
    bool is_pruned;
};

struct find_run {
    struct catalog *catalog;
    struct accounts accounts;
    struct sheet sheet;
    struct buffer line;
    bool is_terminal;
    bool has_quit;
};

/* What -print gives for --json and --csv. */
extern const struct column find_columns[];

/* Returns 1 if the expression is true, and else 0. */
int find_evaluate(struct find_run *run, const struct find_node *node, struct find_subject *subject,
                  struct error *err);
/* Narrows `filter` to the names for which the expression may have an effect. What its `name_part`
 * points to is kept in `storage`. */
void find_narrow(const struct find_node *node, struct catalog_filter *filter,
                 struct buffer *storage);

/* Checks a format for -printf. */
int find_check_format(const char *format, struct error *err);
/* These append to `run->line`. */
void find_format(struct find_run *run, const char *format, const struct find_subject *subject);
void find_format_ls(struct find_run *run, const struct find_subject *subject);
