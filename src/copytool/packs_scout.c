#include "copytool/packs_scout.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "fs/lustre/hsm.h"
#include "move/mover.h"

/* Each question makes the MDT read its queue, so it gives up where few files are wanted. */
enum { SCOUT_MS = 1000, MOST_FOUND = 4096, MOST_MISSES = 32 };
#define MOST_BYTES (INT64_C(256) << 20)

void scout_free(struct scout *scout)
{
    if (scout->stream)
        closedir(scout->stream);
    free(scout->directory);
    *scout = (struct scout){0};
}

enum finding { FOUND_NOTHING, FOUND_UNWANTED, FOUND_WANTED };

static enum finding look_at(int dir, const char *name, int64_t *bytes)
{
    struct error ignored;
    struct lustre_state state;
    struct stat file;
    AUTO_FD int fd = lustre_open_idle(dir, name);
    if (fd < 0 || lustre_state_get(fd, &state, &ignored) < 0 || lustre_state_is_clean(state))
        return FOUND_NOTHING;
    if (lustre_pending(fd, &ignored) != LUSTRE_ARCHIVE)
        return FOUND_UNWANTED;
    if (fstat(fd, &file) < 0 || (uint64_t)file.st_size >= MOVER_LARGE_FILE)
        return FOUND_NOTHING;
    *bytes += file.st_size;
    return FOUND_WANTED;
}

static void look_on(struct scout *scout, struct strings *paths)
{
    struct error ignored;
    const struct strings asked = *paths;
    AUTO_STRINGS found = {0};
    int64_t deadline = clock_steady_ms() + SCOUT_MS, bytes = 0;
    for (int misses = 0; misses < MOST_MISSES && found.count < MOST_FOUND && bytes < MOST_BYTES &&
                         clock_steady_ms() < deadline;) {
        const struct dirent *entry = readdir(scout->stream); /* NOLINT(concurrency-mt-unsafe) */
        if (!entry) {
            closedir(TAKE(scout->stream));
            break;
        }
        AUTO_FREE char *path = path_join(scout->directory, entry->d_name, &ignored);
        if (entry->d_type != DT_REG || !path || strings_contain(&asked, path))
            continue;
        enum finding finding = look_at(dirfd(scout->stream), entry->d_name, &bytes);
        misses = finding == FOUND_WANTED ? 0 : misses + (finding == FOUND_UNWANTED);
        if (finding == FOUND_WANTED)
            strings_add(&found, path, &ignored);
    }
    for (size_t i = 0; i < found.count; i++)
        strings_add(paths, found.items[i], &ignored);
}

void scout_extend(struct scout *scout, int root, struct strings *paths)
{
    struct error ignored;
    AUTO_FREE char *directory = path_parent(paths->items[paths->count - 1], &ignored);
    if (!directory)
        return;
    if (!scout->directory || strcmp(scout->directory, directory) != 0) {
        AUTO_FREE char *first = path_parent(paths->items[0], &ignored);
        scout_free(scout);
        scout->directory = TAKE(directory);
        if (paths->count == 1 || !first || strcmp(first, scout->directory) != 0)
            return;
    }
    AUTO_FD int fd = scout->stream ? -1 : dir_open(root, scout->directory);
    if (fd >= 0 && (scout->stream = fdopendir(fd)))
        take_fd(&fd);
    if (scout->stream)
        look_on(scout, paths);
}
