/* What is in the managed file system, as the last scans saw it. Safe to share between threads.
 *
 * 1. An entry is a file of any type, known by its id. A name is (parent directory, name), so a
 *    file may have several, and renaming a directory changes one row.
 * 2. Whoever holds the lock is the only writer. Readers never wait for it, and each sees the
 *    catalog as it was when it opened it.
 * 3. Each call that writes is durable when it returns, and after a crash the totals still agree
 *    with the entries. Once a write has failed, so do all others until it is opened again.
 * 4. HSM state is a hint. The archive and the file itself have the truth.
 *
 * Paths are paths in the tree (fs/fs.h). catalog/scan.h fills the catalog, and catalog/totals.h
 * has its sums. Visitors return -1 to fail, hold no lock, and may call anything here. */
#pragma once

#include "base/db_postgres.h"
#include "config/config.h"
#include "fs/fs.h"
#include "move/entry.h"

/* These values are stored. */
enum catalog_state {
    CATALOG_NEW = 0,      /* it has no copy */
    CATALOG_ARCHIVED = 1, /* its copy is current */
    CATALOG_DIRTY = 2,    /* its size or mtime has changed since its copy was made */
    CATALOG_RELEASED = 3, /* its data is only in the archive */
    CATALOG_LOST = 4,     /* its copy is damaged or missing */
    CATALOG_STATES
};

/* By state, then NULL: "new", "archived" and so on. */
extern const char *const catalog_state_names[];

/* These values are stored. */
enum catalog_flag {
    /* A scan saw its ctime, mode, owner or names change. That may be metadata alone, or a write
     * after which the mtime was put back. Never set on a new entry. */
    CATALOG_TOUCHED = 1,
    CATALOG_NO_ARCHIVE = 2,
    CATALOG_NO_RELEASE = 4,
    CATALOG_FOREIGN = 8, /* unless it has a version, its copy is another HSM's */
};

/* What Lustre's HSM flags alone say, and `flags` with the two that they decide. */
enum catalog_state catalog_state_of_flags(uint32_t lustre_flags);
uint32_t catalog_flags_with(uint32_t flags, uint32_t lustre_flags);

enum { CATALOG_VERSION_BYTES = 16 };

/* Entries of every type have one; zeroed, it is that of a new entry. A scan turns archived into
 * dirty, sets CATALOG_TOUCHED, and follows releases and restores by the marker of a file that has
 * changed (fs/release.h). On Lustre it follows Lustre's flags. */
struct catalog_hsm {
    enum catalog_state state;
    uint32_t flags;
    uint32_t archive_id;
    unsigned char version[CATALOG_VERSION_BYTES]; /* opaque here */
    int64_t archived_at;                          /* seconds since 1970 */
};

/* One name of an entry. */
struct catalog_item {
    struct entry entry; /* with its path and target; `dev` and `flags` are 0 */
    struct fs_id id;
    struct fs_id parent; /* zero for the root */
    struct catalog_hsm hsm;
    int64_t first_seen; /* seconds since 1970 */
    int depth;          /* below where the walk began */
    int64_t key;        /* the catalog's own number for the entry */
    const char *traits; /* fs/lustre/layout_traits.h; may be NULL */
};

struct catalog;

enum catalog_access {
    CATALOG_READ,
    /* Waits for one who takes a turn, and is refused at once by any other writer. */
    CATALOG_WRITE,
    /* The same, and takes a turn: others wait for it. For work that is soon done. */
    CATALOG_WRITE_TURN,
    /* Takes a turn, but only if no other writer has the lock or is waiting for it. */
    CATALOG_WRITE_IF_FREE,
};

/* To write, it makes the catalog if need be, and takes the lock, or fails with EBUSY, naming the
 * holder. To read, it fails with ENOENT if nothing was scanned yet. */
struct catalog *catalog_open(const struct catalog_config *config, enum catalog_access access,
                             struct error *err);
void catalog_close(struct catalog *catalog);
DEFINE_AUTO(catalog, catalog_close)

/* For db_move(). */
extern const struct db_schema catalog_schema;

/* Calls fs_exclude() for the catalog's own files. Do it before a scan. */
int catalog_exclude_self(const struct catalog *catalog, struct fs *fs, struct error *err);

enum { CATALOG_ENTER = 0, CATALOG_SKIP = 1, CATALOG_STOP = 2 };

/* The item is valid only during the call. Returns one of the three above, or -1. */
typedef int catalog_visitor(void *context, const struct catalog_item *item, struct error *err);

/* Visits `path` and all below it, in bounded memory: a directory, then its children in the order
 * of their names' bytes, depth first. Fails with ENOENT if the catalog does not have `path`. */
int catalog_each(struct catalog *catalog, const char *path, catalog_visitor *visit, void *context,
                 struct error *err);
/* The same, and calls `leave`, which may be NULL, for each directory that was entered, after its
 * children. */
struct catalog_walk {
    catalog_visitor *visit;
    catalog_visitor *leave;
    void *context;
};

int catalog_walk(struct catalog *catalog, const char *path, const struct catalog_walk *walk,
                 struct error *err);
/* Visits the names directly in a directory that sort after `after`, until it is told to stop. Their
 * paths are the names alone. */
int catalog_list(struct catalog *catalog, int64_t directory_key, const char *after,
                 catalog_visitor *visit, void *context, struct error *err);
/* Visits `path` alone, unless `visit` is NULL. Returns 1, or 0 if the catalog does not have it. */
int catalog_at(struct catalog *catalog, const char *path, catalog_visitor *visit, void *context,
               struct error *err);
/* Visits each present name of a file. Returns how many it visited: 0 if it is gone or unknown. */
int catalog_names_of(struct catalog *catalog, struct fs_id id, catalog_visitor *visit,
                     void *context, struct error *err);

struct catalog_range {
    int64_t least;
    int64_t most;
};

/* Conditions that the database can test by itself. Start from catalog_filter_any(). */
struct catalog_filter {
    struct catalog_range uid, gid, state, nlink, size;
    struct catalog_range type;                /* of mode & S_IFMT */
    struct catalog_range atime, mtime, ctime; /* whole seconds */
    const char *name_part;                    /* bytes that the name contains, or "" */
    /* On Lustre. These are tested outside the database. */
    struct catalog_number {
        bool is_set;
        uint32_t value;
    } project, ost;
    const char *pool; /* a pattern, or NULL */
    /* `state` is one state, `atime` is narrow, and the catalog has catalog/atimes.h's index. */
    bool uses_atime_index;
};

struct catalog_filter catalog_filter_any(void);

/* The number of names below `path`. */
int catalog_count_below(struct catalog *catalog, const char *path, uint64_t *count,
                        struct error *err);
/* catalog_each(), for only the names that pass `filter`. When those are few it is much faster.
 * CATALOG_SKIP has no effect. */
int catalog_search(struct catalog *catalog, const char *path, const struct catalog_filter *filter,
                   catalog_visitor *visit, void *context, struct error *err);

struct catalog_update {
    struct fs_id id;
    struct catalog_hsm hsm; /* replaces the whole hint, flags included */
    /* The attributes of the version that `hsm` speaks of, or NULL for those that the catalog has.
     * They become the catalog's, so the next scan notices any change since that very version.
     * `path` and `target` are not read. */
    const struct entry *entry;
};

/* Sets hints in one transaction, so give it thousands at a time. Ids that the catalog does not
 * have are passed over: scan first. */
int catalog_set_hsm(struct catalog *catalog, const struct catalog_update *updates, size_t count,
                    struct error *err);

/* A name that a scan found gone, because its file was deleted, replaced or renamed. Only entries
 * that are not CATALOG_NEW leave one. A renamed directory leaves one, and a deleted directory one
 * for each name below it too. */
struct catalog_departure {
    int64_t serial; /* rises */
    int64_t time;   /* when the scan found it, in seconds since 1970 */
    struct fs_id id;
    struct fs_id parent;
    const char *path; /* where the catalog had it at that moment */
    uint64_t mode;
    struct catalog_hsm hsm;
    /* Whether the file has no name in the catalog now; if it has, see catalog_names_of(). It may
     * yet have moved to where no scan has looked. A scan that finds it gives it its hint back. */
    bool is_deleted;
};

typedef int catalog_departure_visitor(void *context, const struct catalog_departure *departure,
                                      struct error *err);

/* Visits them oldest first. They stay, across crashes, until they are forgotten. */
int catalog_departures(struct catalog *catalog, catalog_departure_visitor *visit, void *context,
                       struct error *err);
/* Forgets those up to `serial` whose path is `path` or below it, and the hints of deleted files
 * that then have none left. */
int catalog_forget(struct catalog *catalog, const char *path, int64_t serial, struct error *err);
