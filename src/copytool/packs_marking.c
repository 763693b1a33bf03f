#include "copytool/packs_marking.h"

#include "base/clock.h"
#include "base/pool.h"
#include "copytool/packs_action.h"
#include "fs/guard.h"
#include "hsm/enrol.h"
#include "hsm/shelf.h"

enum {
    SHELF_MS = 10000, /* for as long, what the store has said of a pack is believed */
    MOST_LOOKS = 5,
};

struct task {
    struct task *next;
    struct lustre_action *action;
    int64_t size;
    int64_t told_ms;
};

struct marking {
    struct shelves *shelves;
    atomic_bool has_noted_use;

    pthread_mutex_t lock;
    struct task *tasks; /* their actions are marking_tend()'s */
};

struct marking *marking_create(const struct config *config, struct error *err)
{
    AUTO_FREE struct marking *marking = malloc(sizeof(*marking));
    if (!marking) {
        error_memory(err);
        return NULL;
    }
    *marking =
        (struct marking){shelves_create(config, SHELF_MS, err), .lock = PTHREAD_MUTEX_INITIALIZER};
    return marking->shelves ? TAKE(marking) : NULL;
}

void marking_destroy(struct marking *marking)
{
    cleanup_shelves(&marking->shelves);
    free(marking);
}

static int mark_by_current_index(struct marking *marking, const struct lustre_action *action,
                                 int fd, struct error *err)
{
    for (int looks = 1;; looks++) {
        uint64_t data_version;
        struct error why;
        AUTO(shelf) shelf = shelf_take(marking->shelves, action->archive_id, err);
        if (!shelf)
            return -1;
        struct vetting *vetting = shelf_vetting(shelf);
        if (!marking->has_noted_use && guard_note_use(fs_root(vetting->hsm->fs), err) < 0)
            return -1;
        marking->has_noted_use = true;
        int result = enrol_mark(vetting, fd, action->fid, &data_version, err);
        if (result > 0)
            return result;
        int is_current = shelf_is_current(shelf, &why);
        if (is_current < 0)
            *err = why;
        if (is_current != 0)
            return is_current < 0 ? -1 : result;
        shelf_retire(shelf);
        if (looks == MOST_LOOKS)
            return error_set(err, EAGAIN, "this host's index does not catch up with the archive");
    }
}

static void set_running(struct marking *marking, struct task *task, bool is_running)
{
    HOLD(&marking->lock);
    struct task **place = &marking->tasks;
    while (*place && *place != task)
        place = &(*place)->next;
    *place = is_running ? task : task->next;
}

int marking_mark(struct marking *marking, struct lustre_action *action, int fd, int64_t size,
                 struct error *err)
{
    struct task task = {NULL, action, size, clock_steady_ms()};
    set_running(marking, &task, true);
    int result = mark_by_current_index(marking, action, fd, err);
    set_running(marking, &task, false);
    return result;
}

void marking_tend(struct marking *marking)
{
    shelves_tidy(marking->shelves);
    HOLD(&marking->lock);
    for (struct task *at = marking->tasks; at; at = at->next)
        action_goes_on(at->action, at->size, at->size, &at->told_ms);
}
