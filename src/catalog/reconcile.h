/* Makes the catalog agree with what a scan saw. Only src/catalog includes this. Each function
 * takes the catalog's lock itself, and returns -1 only if the catalog failed.
 *
 * A scan may miss a file at its old place before it meets it at the new one. So an entry that
 * loses its last name goes to limbo, with all below it, and only the sweep deletes it. Limbo is in
 * the database: after a crash, the next scan goes on from it. */
#pragma once

#include "catalog/rows.h"
#include "catalog/scan.h"
#include "catalog/totals.h"
#include "fs/feed.h"

struct reconciler {
    struct catalog *catalog;
    const struct fs *fs;
    struct scan_totals *totals;
    int64_t now;
};

struct sighting {
    struct entry entry; /* `path` is the name alone */
    struct fs_id id;
    char *traits;  /* NULL but on Lustre */
    int dir;       /* where that name is */
    bool is_named; /* false at first; reconcile_seen() notes here that the catalog has the name */
    /* The results. */
    int64_t key;  /* 0: the name was not taken, as the file has moved on or `is_twin` */
    bool is_twin; /* another file, which is still there, has the same id */
};

/* Takes names that were seen in the directory `parent`. They are distinct, and in order. */
int reconcile_seen(const struct reconciler *with, int64_t parent, struct sighting *sightings,
                   size_t count, struct error *err);
/* Takes a name that the file system says is not there. */
int reconcile_absent(const struct reconciler *with, int64_t parent, const char *name,
                     struct error *err);
/* Takes the attributes of a file that was seen by no name, if the catalog has it. */
int reconcile_file(const struct reconciler *with, struct sighting *seen, struct error *err);
/* Takes note that all has been done to list the directory `key`. It stays unlisted if that was put
 * in doubt since `began_at`, in nanoseconds since 1970. */
int reconcile_listed(const struct reconciler *with, int64_t key, int64_t began_at,
                     struct error *err);
/* Deletes what is still in limbo. Returns 1 if the steady clock reached `deadline_ms` first. No
 * other call may be under way, and a commit must come next. */
int reconcile_sweep(const struct reconciler *with, int64_t deadline_ms, struct error *err);
/* `whole_scan`, unless it is NULL, is one that has just ended, and `feed` one whose batch has been
 * applied. */
int reconcile_commit(const struct reconciler *with, const struct catalog_freshness *whole_scan,
                     const struct fs_feed *feed, struct error *err);
