/* The part of copy_tree() that deals with one entry other than a directory. */
#pragma once

#include "move/attrs.h"
#include "move/copy.h"
#include "move/draft.h"

struct copy_rules {
    const struct copy_options *options;
    struct copy_totals *totals;
    enum xattr_scope scope;
    struct drafts *drafts; /* NULL where each file must be synced by itself */
    uint64_t drafts_dev;   /* the file system that they sync */
};

/* Makes the name of `entry` in `to_dir` a copy of that name in `from_dir`. */
int copy_file(const struct copy_rules *rules, int from_dir, int to_dir, const struct entry *entry,
              struct error *err);
