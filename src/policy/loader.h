/* What the files that turn statements into policies share. Only they include this. */
#pragma once

#include "base/map.h"
#include "policy/policy.h"
#include "policy/syntax.h"

struct loader {
    struct policies *policies;
    struct arena *arena;
    const struct reporter *warnings;
    struct strings unused; /* settings that have no meaning here */
    struct map classes;    /* by name, in lower case */
    struct policy *policy; /* whose block is being read, or NULL */
    int64_t conditions;    /* how many have been made */
};

/* settings.c */

/* Errors need not say where the statement is unless it is a block. */
typedef int setting_reader(struct loader *loader, const struct statement *statement, void *slot,
                           struct error *err);

enum setting_form {
    FORM_VALUE = 1,     /* name = value; */
    FORM_ARGUMENTS = 2, /* which may have (arguments) */
    FORM_BLOCK = 4,     /* name { statements } */
    FORM_TERM = 8,      /* name { a condition } */
    FORM_REPEATS = 16,
    FORM_REQUIRED = 32,
};

/* A table of these, ended by {0}, describes a block. With no reader, it has no meaning here. */
struct block_setting {
    const char *name;
    unsigned form;
    setting_reader *read;
    size_t offset;
};

int settings_read(struct loader *loader, const struct statement *block,
                  const struct block_setting *settings, void *record, struct error *err);
int settings_note_unused(struct loader *loader, const char *name, struct error *err);

/* These fill an int64_t. */
setting_reader setting_size, setting_count, setting_duration, setting_share, setting_mask;
setting_reader setting_switch;     /* a bool */
setting_reader setting_parameters; /* adds to a list of struct parameter */
/* The same, for text. */
int settings_parse_count(const char *text, int64_t *count, struct error *err);
/* A copy in lower case. */
char *settings_fold(struct loader *loader, const char *name, struct error *err);

/* load_condition.c */

setting_reader setting_condition; /* a pointer to a struct condition */
setting_reader setting_order;     /* a struct sort_order */
const struct fileclass *loader_find_class(struct loader *loader, const char *name,
                                          struct error *err);

/* load_action.c */

setting_reader setting_action, setting_command; /* a struct action */
/* Once all is read: whether each rule can do what it says, and each placeholder has a value. */
int loader_check_actions(struct loader *loader, const struct policy *policy, struct error *err);

/* load_policy.c: these read a whole block, for loader->policy. */

int loader_read_manager(struct loader *loader, const struct statement *block, struct error *err);
int loader_read_definition(struct loader *loader, const struct statement *block, struct error *err);
int loader_read_parameters(struct loader *loader, const struct statement *block, struct error *err);
int loader_read_rules(struct loader *loader, const struct statement *block, struct error *err);
/* By manager, then NULL. */
extern const char *const manager_names[];

/* load_trigger.c */

int loader_read_trigger(struct loader *loader, const struct statement *block, struct error *err);

/* load_changelog.c */

int loader_read_changelog(struct loader *loader, const struct statement *block, struct error *err);
