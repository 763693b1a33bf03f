/* What the subcommands that use an archive share. */
#pragma once

#include "cmd/cli.h"
#include "cmd/progress.h"
#include "hsm/hints.h"
#include "hsm/save.h"
#include "hsm/undelete.h"

struct verb {
    struct cli *cli;
    struct config *config;
    struct hsm hsm;
    struct strings paths;          /* in the tree */
    struct early_scan *early_scan; /* may be NULL */
    struct progress progress;
    int64_t archive_id; /* 0: the first */
    bool as_json;
    bool is_quiet;
    bool goes_on_alone; /* --no-wait */
    bool is_direct;     /* it does not use the queue */
    bool changes_tree;  /* so lustre { observe_only } bars it */
    int64_t start_ms;
};

void verb_free(struct verb *verb);
#define AUTO_VERB __attribute__((cleanup(verb_free))) struct verb

/* clang-format off */
#define VERB_OPTIONS \
    {"archive-id", required_argument, NULL, 'A'}, {"bandwidth", required_argument, NULL, 'B'}, \
    {"threads", required_argument, NULL, 'T'}, {"json", no_argument, NULL, 'J'}, \
    {"quiet", no_argument, NULL, 'q'}, CLI_HELP, {0}

#define VERB_NO_WAIT {"no-wait", no_argument, NULL, 'N'}
#define VERB_DIRECT {"direct", no_argument, NULL, 'D'}
#define VERB_RELEASED {"released", no_argument, NULL, 'R'}

#define VERB_RELEASED_HELP "  --released        on Lustre, make released files, and leave the data in the archive\n"
#define VERB_NO_WAIT_HELP "  --no-wait         go on in the background\n"
#define VERB_DIRECT_HELP "  --direct          do it here, and not through the manager's queue\n"
#define VERB_HELP \
    "  --archive-id N    use the archive with this id, not the first\n" \
    "  --bandwidth RATE  move at most RATE bytes a second, such as 200M\n" \
    "  --threads N       use N threads, not what suits the file system\n" \
    "  --json            print the result as JSON\n" \
    "  -q, --quiet       print only errors and warnings\n"
/* clang-format on */

/* Returns the next option that is not one of VERB_OPTIONS, or -1. */
int verb_option(struct verb *verb, const char *help, const struct option *options);

/* These return 0, or print why not and return the exit status. */

/* Reads the configuration, and takes `count` operands as paths in the tree. */
int verb_configure(struct verb *verb, char *const operands[], int count);
int verb_open(struct verb *verb, const struct archive_config *which, enum archive_access access);
/* The same for the configured archive that was asked for. */
int verb_open_chosen(struct verb *verb, enum archive_access access);
/* The same for a writer, with the tree, claimed. */
int verb_open_to_write(struct verb *verb, bool takes_over);

/* What a step returns when the command is not over. */
enum { VERB_GOES_ON = -1 };

/* For a verb that does its work itself. With --no-wait it starts the command again in the
 * background. Else it opens the archive, and for a writer the tree. Returns VERB_GOES_ON or the
 * exit status. */
int verb_begin(struct verb *verb, enum archive_access access, bool takes_over);

struct figure {
    const char *name; /* as JSON has it; the text has blanks for underscores */
    int64_t value;
};

/* Prints the error if `result` is negative, else the figures, which end with {0}, and after them
 * the failures and the time. Returns the exit status. */
int verb_finish(struct verb *verb, int result, const struct error *err,
                const struct figure figures[]);
/* The same after archiving, and it brings the catalog up to date. */
int verb_finish_saving(struct verb *verb, int result, const struct error *err, const char *copied,
                       const struct save_totals *totals);
int verb_finish_restoring(struct verb *verb, int result, const struct error *err, int64_t files,
                          int64_t bytes);
int verb_finish_undeleting(struct verb *verb, int result, const struct error *err,
                           const struct undelete *request);

/* Whether an ordinary user is running it with another's configuration, such as the site's. */
bool verb_is_guest(const struct verb *verb);
/* After hsm_open() has failed: tells a guest who was refused what guests can do. Returns -1. */
int verb_explain_opening(const struct verb *verb, struct error *err);
/* Makes a relative directory absolute, and leaves other URLs alone. */
char *verb_url(const char *typed, struct error *err);
/* Reads a moment as nanoseconds since 1970, or exits with EXIT_USAGE. */
int64_t verb_moment(const struct verb *verb, const char *text);
