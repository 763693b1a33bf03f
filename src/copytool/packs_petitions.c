#include "copytool/packs_petitions.h"

#include <string.h>
#include <sys/param.h>

#include "base/chores.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "copytool/packs_action.h"
#include "copytool/packs_batch.h"
#include "copytool/packs_marking.h"
#include "move/mover.h"

enum { LINGER_MS = 20, LONGEST_LINGER_MS = 1000, TEND_MS = 200, LONG_WAIT_MS = 10000 };

struct petition {
    struct petition *next;
    struct petitions *petitions;
    const struct lustre *lustre;
    struct lustre_action *action;
    int fd; /* the action's */
    char *path;
    int64_t size;
    int64_t since_ms;
    int64_t told_ms;
    struct group *group; /* NULL until it is in a batch */
};

struct group {
    struct group *next;
    struct batch *batch;
    int members;
    bool is_shared;
    bool has_heir; /* a ticket that would have to begin again if this one were cancelled */
};

struct petitions {
    const struct config *config;
    struct marking *marking;
    struct pool *finishers;
    struct chores chores;
    atomic_int arriving;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_woken;
    struct petition *inbox;

    /* The chore's. */
    struct petition *waiting; /* the youngest first */
    struct group *groups;
    struct scout scout;
};

static void petition_free(struct petition *petition)
{
    free(petition->path);
    free(petition);
}

DEFINE_AUTO(petition, petition_free)

static void wake(void *context)
{
    struct petitions *petitions = context;
    HOLD(&petitions->lock);
    petitions->is_woken = true;
    pthread_cond_signal(&petitions->changed);
}

static int mark(struct petition *petition, struct error *err)
{
    return marking_mark(petition->petitions->marking, petition->action, petition->fd,
                        petition->size, err);
}

/* The first of its names that is in the tree. */
static char *find_in_tree(const struct petition *petition, struct error *err)
{
    const char *tree = petition->petitions->config->filesystem.path;
    AUTO_FREE char *root = realpath(tree, NULL);
    if (!root)
        error_sys(err, "cannot find %s", tree);
    for (int link = 0; root; link++) {
        AUTO_FREE char *name = lustre_path_of(petition->lustre, petition->action->fid, link, err);
        AUTO_FREE char *path =
            name ? path_join(lustre_mount_point(petition->lustre), name, err) : NULL;
        if (!name && link > 0 && err->code == ENOENT)
            error_set(err, EXDEV, "it is outside %s", tree);
        if (!path || path_below(root, path))
            return path ? text_format(err, "%s", path_below(root, path)) : NULL;
    }
    return NULL;
}

enum { IS_DONE, NEEDS_REPEATING, NEEDS_TICKET };

static int prepare(struct petition *petition, struct error *err)
{
    struct stat file;
    if ((petition->fd = lustre_action_begin(petition->action, NULL, err)) < 0)
        return -1;
    if (petition->action->verb == LUSTRE_REMOVE) {
        petition->path =
            text_format(err, LUSTRE_BY_FID "%s", lustre_fid_show(petition->action->fid).text);
        return petition->path ? NEEDS_TICKET : -1;
    }
    int marked = mark(petition, err);
    if (marked >= 0)
        return marked > 0 ? NEEDS_REPEATING : IS_DONE;
    /* The queue pauses for an archive that is away, and raises the alert. */
    if (err->code == EINPROGRESS || err->code == EALREADY ||
        !(petition->path = find_in_tree(petition, err)))
        return -1;
    if (fstat(petition->fd, &file) < 0)
        return error_sys(err, "cannot examine it");
    petition->size = file.st_size;
    return NEEDS_TICKET;
}

static void hand_in(struct petitions *petitions, struct petition *petition)
{
    HOLD(&petitions->lock);
    petition->since_ms = petition->told_ms = clock_steady_ms();
    petition->next = petitions->inbox;
    petitions->inbox = petition;
}

void petitions_serve(struct petitions *petitions, const struct lustre *lustre,
                     struct lustre_action *action)
{
    struct error err;
    AUTO(petition) petition = malloc(sizeof(*petition));
    if (petition)
        *petition = (struct petition){.petitions = petitions, .lustre = lustre, .action = action};
    petitions->arriving++;
    int need = petition ? prepare(petition, &err) : error_memory(&err);
    if (need == NEEDS_TICKET)
        hand_in(petitions, TAKE(petition));
    else if (need == NEEDS_REPEATING)
        action_return(lustre, action);
    else
        action_conclude(lustre, action, need < 0 ? &err : NULL);
    petitions->arriving--;
    if (need == NEEDS_TICKET)
        wake(petitions);
}

/* Lustre takes the flags of a file that has been released since it asked, too. */
static int require_unreleased(struct petition *petition, struct error *err)
{
    struct lustre_state state;
    AUTO_FD int fd =
        lustre_open_fid(petition->lustre, petition->action->fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    return state.flags & LUSTRE_RELEASED ? error_set(err, EBUSY, "it has been released meanwhile")
                                         : 0;
}

static void finish(void *task)
{
    AUTO(petition) petition = task;
    struct error err;
    int result =
        (petition->action->verb == LUSTRE_ARCHIVE ? mark : require_unreleased)(petition, &err);
    if (result < 0 && err.code == ENODATA)
        error_prefix(&err, "its ticket is over, and yet");
    if (result > 0)
        action_return(petition->lustre, petition->action);
    else
        action_conclude(petition->lustre, petition->action, result < 0 ? &err : NULL);
}

static struct ticket wish_for(const struct petition *petition)
{
    return batch_wish(petition->action->verb == LUSTRE_ARCHIVE ? TICKET_ARCHIVE : TICKET_REMOVE,
                      petition->action->archive_id);
}

static void withdraw(const struct petition *petition)
{
    const struct group *group = petition->group;
    if (group && group->batch->id != 0)
        ask_cancel(petition->petitions->config, group->batch->id,
                   &(struct strings){(char **)&petition->path, 1}, &(struct error){0});
}

/* With no manager it goes to the end of Lustre's queue, which lets a restore pass too. */
static void hand_over(struct petition *petition)
{
    struct error err;
    AUTO_TICKET wish = wish_for(petition);
    int64_t id = strings_add(&wish.paths, petition->path, &err) < 0
                     ? -1
                     : ask_submit(petition->petitions->config, &wish, &err);
    if (id < 0) {
        action_return(petition->lustre, petition->action);
        return;
    }
    if (petition->group)
        petition->group->has_heir = true;
    log_line("%s: ticket %lld goes on with it, to keep one of Lustre's slots for restores",
             petition->path, (long long)id);
    lustre_action_end(petition->action, EINPROGRESS, false, &err);
}

/* Returns whether it goes on waiting. If not, it is freed. */
static bool tend_one(struct petition *petition, bool must_yield)
{
    struct group *group = petition->group;
    struct error err;
    bool is_over = group && group->batch->is_over;
    int64_t moved = group ? group->batch->bytes_moved : 0;
    bool goes_on = action_goes_on(petition->action, moved, petition->size, &petition->told_ms);
    if (goes_on && !is_over && !must_yield)
        return true;
    if (group)
        group->members--;
    if (!goes_on) {
        withdraw(petition);
        lustre_action_end(petition->action, ECANCELED, false, &err);
    } else if (!is_over) {
        hand_over(petition);
    } else if (batch_check(group->batch, petition->path, &err) < 0) {
        action_conclude(petition->lustre, petition->action, &err);
    } else {
        pool_submit(petition->petitions->finishers, finish, petition);
        return false;
    }
    petition_free(petition);
    return false;
}

static void tend_waiting(struct petitions *petitions)
{
    int64_t long_ago = clock_steady_ms() - LONG_WAIT_MS;
    int64_t excess = 1 - petitions->config->lustre.max_requests;
    for (const struct petition *at = petitions->waiting; at; at = at->next)
        excess += at->since_ms < long_ago;
    for (struct petition **at = &petitions->waiting; *at;) {
        struct petition *next = (*at)->next;
        if (tend_one(*at, (*at)->since_ms < long_ago && excess-- > 0))
            at = &(*at)->next;
        else
            *at = next;
    }
}

static void tend_groups(struct petitions *petitions)
{
    for (struct group **at = &petitions->groups; *at;) {
        struct group *group = *at;
        if (group->members == 0 && !group->has_heir)
            group->batch->is_unwanted = true;
        if (group->members > 0 || !group->batch->is_over) {
            at = &group->next;
            continue;
        }
        *at = group->next;
        batch_destroy(group->batch);
        free(group);
    }
}

static bool is_large(const struct petition *petition)
{
    return (uint64_t)petition->size >= MOVER_LARGE_FILE;
}

static bool belongs(const struct petition *petition, const struct ticket *wish)
{
    return !is_large(petition) && petition->action->archive_id == wish->archive_id &&
           (petition->action->verb == LUSTRE_ARCHIVE) == (wish->verb == TICKET_ARCHIVE);
}

static bool joins(const struct petition *petition, const struct petition *first,
                  const struct ticket *wish)
{
    return petition == first || (!petition->group && !is_large(first) && belongs(petition, wish));
}

/* If it fails, the next turn tries again. */
static void form_group(struct petitions *petitions, struct petition *first)
{
    struct error err;
    AUTO_FREE struct group *group = malloc(sizeof(*group));
    AUTO(batch) batch = calloc(1, sizeof(*batch));
    if (!group || !batch)
        return;
    *batch = (struct batch){petitions->config, wish_for(first), .wake = wake, .context = petitions};
    batch->wish.skips_catalog = true;
    *group = (struct group){petitions->groups, batch, .is_shared = !is_large(first)};
    bool may_scout = group->is_shared && batch->wish.verb == TICKET_ARCHIVE;
    for (const struct group *at = petitions->groups; at; at = at->next) {
        if (at->is_shared && belongs(first, &at->batch->wish))
            return;
        may_scout = may_scout && !at->batch->scout;
    }
    batch->scout = may_scout ? &petitions->scout : NULL;
    for (const struct petition *at = first; at; at = at->next)
        if (joins(at, first, &batch->wish) && strings_add(&batch->wish.paths, at->path, &err) < 0)
            return;
    if (batch_start(batch, &err) < 0)
        return;
    for (struct petition *at = first; at; at = at->next) {
        if (joins(at, first, &batch->wish)) {
            at->group = group;
            group->members++;
        }
    }
    batch = NULL;
    petitions->groups = TAKE(group);
}

/* Returns how long it may sleep. */
static int64_t form_groups(struct petitions *petitions)
{
    int64_t now = clock_steady_ms(), youngest = 0, oldest = now;
    for (const struct petition *at = petitions->waiting; at; at = at->next) {
        youngest = at->group ? youngest : MAX(youngest, at->since_ms);
        oldest = at->group ? oldest : MIN(oldest, at->since_ms);
    }
    bool may_grow = petitions->arriving > 0 || now - youngest < LINGER_MS;
    if (youngest != 0 && may_grow && now - oldest < LONGEST_LINGER_MS)
        return LINGER_MS;
    for (struct petition *at = petitions->waiting; at; at = at->next)
        if (!at->group)
            form_group(petitions, at);
    return TEND_MS;
}

static void empty_inbox(struct petitions *petitions, int64_t wait_ms)
{
    int64_t until_ns = clock_steady_ns() + wait_ms * NS_PER_MS;
    const struct timespec until = {until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND};
    HOLD(&petitions->lock);
    if (!petitions->is_woken)
        pthread_cond_clockwait(&petitions->changed, &petitions->lock, CLOCK_MONOTONIC, &until);
    petitions->is_woken = false;
    struct petition **end = &petitions->inbox;
    while (*end)
        end = &(*end)->next;
    *end = petitions->waiting;
    petitions->waiting = TAKE(petitions->inbox);
}

static int64_t tend(void *context)
{
    struct petitions *petitions = context;
    marking_tend(petitions->marking);
    tend_waiting(petitions);
    tend_groups(petitions);
    empty_inbox(petitions, form_groups(petitions));
    return 0;
}

struct petitions *petitions_create(const struct config *config, int threads, struct error *err)
{
    AUTO(petitions) petitions = malloc(sizeof(*petitions));
    if (!petitions) {
        error_memory(err);
        return NULL;
    }
    *petitions = (struct petitions){config, .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
    if (!(petitions->marking = marking_create(config, err)) ||
        !(petitions->finishers = pool_create(threads, err)) ||
        chores_add(&petitions->chores, tend, petitions, err) < 0)
        return NULL;
    return TAKE(petitions);
}

void petitions_destroy(struct petitions *petitions)
{
    chores_stop(&petitions->chores, INT32_MAX);
    empty_inbox(petitions, 0);
    for (const struct group *at = petitions->groups; at; at = at->next)
        at->batch->is_unwanted = true;
    while (petitions->waiting) {
        AUTO(petition) petition = petitions->waiting;
        petitions->waiting = petition->next;
        action_return(petition->lustre, petition->action);
    }
    while (petitions->groups) {
        AUTO_FREE struct group *group = petitions->groups;
        petitions->groups = group->next;
        batch_destroy(group->batch);
    }
    cleanup_pool(&petitions->finishers);
    cleanup_marking(&petitions->marking);
    scout_free(&petitions->scout);
    free(petitions);
}
