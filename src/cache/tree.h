/* One local copy of a dataset: a directory under trees/ that holds
 *
 *     tree.json     this record
 *     data/         the files
 *     state/index   which version of the source each file is (see index.h)
 *     pins/JOB      one for each job that uses the tree; void once that job's record is gone
 *     pins/+WISH    a hold, for each wish that it was prefetched for (see agenda.h) */
#pragma once

#include "base/cleanup.h"
#include "base/json.h"

enum tree_kind {
    TREE_SEALED,     /* never changes; shared between jobs and users, and by hard links */
    TREE_WORKING,    /* one job's writable copy; afterwards a source for that user's next one */
    TREE_UNWRITABLE, /* the same without write permission, where no read-only mount is to be had */
    TREE_UPPER,      /* only what one job wrote over the shared files */
    TREE_ATTACHED,   /* stands for a dataset's read-only copies in Lustre's PCC (see attach.h) */
    TREE_LENT,       /* stands for one job's writable copies there (see loan.h) */
};

enum tree_state {
    TREE_BUILDING,
    TREE_PARTIAL, /* whole files, but not all of them: good only as a source for the next tree */
    TREE_READY,
};

struct tree {
    char *id; /* the dataset's hash, '-', a token */
    int dir;
    enum tree_kind kind;
    enum tree_state state;
    char *root;
    char *digest;          /* of its listing */
    char *boot_id;         /* while it is being built, its files are only in this boot's memory */
    struct strings grants; /* credentials that passed the source's check for every file in it */
    int64_t uid;           /* of the user it was built for */
    int64_t files;
    int64_t denied;
    bool has_hollows; /* see struct survey */
    int64_t data_bytes;
    int64_t bytes;  /* on disk */
    int64_t charge; /* the part of `bytes` that no other tree is charged for */
    int64_t created_at;

    /* As of when it was loaded. */
    int64_t used_at_ns;
    struct strings pins;
    struct strings holds;
};

/* A record in memory only, for tree_create(). */
struct tree *tree_new(enum tree_kind kind, int64_t uid, const char *root, struct error *err);
void tree_free(struct tree *tree);
DEFINE_AUTO(tree, tree_free)

/* `trees` and `jobs` are the cache's directories. */
struct tree *tree_load(int trees, int jobs, const char *id, struct error *err);
/* Makes the directory for a record that has all but `id`, `dir` and `boot_id`. */
int tree_create(struct tree *tree, int trees, const char *dataset, struct error *err);
int tree_save(const struct tree *tree, enum file_safety safety, struct error *err);

/* A pin's name is a job's key, which may be followed by '+' and a purpose. */
int tree_pin(const struct tree *tree, const char *pin, struct error *err);
void tree_unpin(const struct tree *tree, const char *pin);

/* Adds a hold, and drops those that are not among `current`. */
int tree_hold(const struct tree *tree, const char *wish, const struct strings *current,
              struct error *err);

/* Opens "data", "state" or "work". */
int tree_open_part(const struct tree *tree, const char *part, struct error *err);
bool tree_is_of(const struct tree *tree, const char *dataset);
/* Whether it is a whole sealed tree with that very listing. */
bool tree_has_digest(const struct tree *tree, const char *digest);
const char *tree_kind_name(const struct tree *tree);

/* What the kernel calls this boot, for the caller to free. */
char *tree_boot_id(struct error *err);

/* Owns its items. */
struct trees {
    struct tree **items;
    size_t count;
};

void trees_free(struct trees *trees);
#define AUTO_TREES __attribute__((cleanup(trees_free))) struct trees
