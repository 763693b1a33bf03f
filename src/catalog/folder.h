/* The file system's side of a scan: open directories, and the names in them. Only src/catalog
 * includes this. Functions return -1 only if the catalog failed, or the scan is to stop. */
#pragma once

#include "catalog/reconcile.h"

struct scanner {
    struct reconciler with;
    const struct scan_options *options;
    struct pool *pool;
    int threads;
    size_t batch_size;
    bool is_recursive; /* else the directories that a listing finds are left unlisted */
    struct first_error failure;
};

int scanner_start(struct scanner *scanner, struct catalog *catalog, const struct fs *fs,
                  const struct scan_options *options, struct scan_totals *totals,
                  struct error *err);
void scanner_free(struct scanner *scanner);
#define AUTO_SCANNER __attribute__((cleanup(scanner_free))) struct scanner

bool scanner_is_to_stop(const struct scanner *scanner);
/* Fails if it is, and says why. Not while the pool is at work. */
int scanner_check(const struct scanner *scanner, struct error *err);

/* Gives `seen`, which has been examined, its traits, for the caller to free. */
int scanner_read_traits(const struct scanner *scanner, struct sighting *seen, struct error *err);

/* An open directory, which lives while a batch of it or a child waits to be opened. */
struct folder {
    struct scanner *scanner;
    atomic_int references;
    atomic_int unfinished; /* batches, and the reading itself */
    _Atomic int64_t taken;
    int fd;
    int depth;
    int64_t key;
    char *path;
    int64_t opened_at;
    struct timespec ctime; /* by then */
};

/* Takes `fd` and `path`, even if it fails. */
struct folder *folder_create(struct scanner *scanner, int fd, int64_t key, char *path,
                             struct error *err);
/* The root, as what is above itself: its name there is "". */
struct folder *folder_of_root(struct scanner *scanner, struct error *err);
void folder_release(struct folder *folder);
DEFINE_AUTO(folder, folder_release)

/* What the catalog knows a directory by. */
struct folder_id {
    int64_t key;
    struct fs_id id;
};

enum opening { FOLDER_ELSEWHERE, FOLDER_FAILED, FOLDER_OPEN };

/* Opens `path` below `parent`, if that is still the directory `known`. Reports a failure. */
int folder_open(const struct folder *parent, const char *path, struct folder_id known,
                bool is_to_list, struct folder **opened, struct error *err);
/* Lists it. Part of that may go on in the pool. */
int folder_list(struct folder *folder, struct error *err);
/* Has the pool open and list a directory that was seen in `folder`. */
int folder_submit(struct folder *folder, const struct sighting *seen, struct error *err);

enum presence { NAME_PRESENT, NAME_ABSENT, NAME_UNKNOWN };

/* What is NAME_PRESENT must go to folder_take(), which frees its target and its traits. */
enum presence folder_look(const struct folder *folder, const char *name, struct sighting *seen);
int folder_take(struct folder *folder, struct sighting *sightings, size_t count, struct error *err);
