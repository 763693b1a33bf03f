/* Registers with the coordinators, receives actions, and keeps the list of those in hand. */
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/pool.h"
#include "fs/lustre/agent_state.h"

/* While the pipe is full, the kernel's thread that writes to it holds up every copytool. */
enum { PIPE_BYTES = 1 << 20, LEDGER_BYTES = 64 << 20 };

LLAPI_LOADER(agent_api, LLAPI_AGENT_FUNCTIONS)

static int enlist(struct lustre_agent *agent, const int archive_ids[], size_t count,
                  struct llapi_copytool **copytool, struct error *err)
{
    int result = agent->api->hsm_copytool_register(copytool, lustre_mount_point(agent->lustre),
                                                   (int)count, (int *)archive_ids, O_NONBLOCK);
    if (result == -ENXIO)
        return llapi_lacks_coordinator(agent->lustre, err);
    return llapi_check(result, "cannot register as a copytool", err);
}

static int add_link(struct lustre_agent *agent, const int archive_ids[], size_t count,
                    struct error *err)
{
    struct llapi_copytool *copytool = NULL;
    if (enlist(agent, archive_ids, count, &copytool, err) < 0)
        return -1;
    int pipe = agent->api->hsm_copytool_get_fd(copytool);
    fcntl(pipe, F_SETFD, FD_CLOEXEC);
    fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES);
    agent->links[agent->link_count++] = (struct link){.copytool = copytool};
    return 0;
}

static void drop_links(struct lustre_agent *agent)
{
    while (agent->link_count > 0)
        agent->api->hsm_copytool_unregister(&agent->links[--agent->link_count].copytool);
}

static void destroy(struct lustre_agent *agent)
{
    drop_links(agent);
    close_fd(&agent->root);
    close_fd(&agent->by_fid);
    close_fd(&agent->ledger);
    buffer_free(&agent->inherited);
    free(agent->slots);
    free(agent);
}

static int set_up(struct lustre_agent *agent, struct error *err)
{
    const char *mount_point = lustre_mount_point(agent->lustre);
    if (!(agent->api = agent_api_load(err)))
        return -1;
    if (geteuid() != 0)
        return error_set(err, EPERM, "only root can be Lustre's copytool");
    if ((agent->root = open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (agent->by_fid = openat(agent->root, ".lustre/fid", O_RDONLY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot open %s/.lustre/fid", mount_point);
    return 0;
}

struct lustre_agent *lustre_agent_register(const struct lustre *lustre, const int archive_ids[],
                                           size_t count, struct error *err)
{
    AUTO(lustre_agent) agent = malloc(sizeof(*agent));
    if (!agent) {
        error_memory(err);
        return NULL;
    }
    *agent = (struct lustre_agent){.lustre = lustre,
                                   .root = -1,
                                   .by_fid = -1,
                                   .ledger = -1,
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    return set_up(agent, err) < 0 || add_link(agent, archive_ids, count, err) < 0 ? NULL
                                                                                  : TAKE(agent);
}

void lustre_agent_close(struct lustre_agent *agent)
{
    pthread_mutex_lock(&agent->lock);
    agent->is_closed = true;
    bool is_done = agent->in_hand == 0;
    pthread_mutex_unlock(&agent->lock);
    if (is_done)
        destroy(agent);
}

bool lustre_agent_is_idle(struct lustre_agent *agent)
{
    HOLD(&agent->lock);
    return agent->in_hand == 0;
}

/* Unregistering a spare registration ends all of this process's, and leaves their pipes and their
 * actions as they are. */
int lustre_agent_withdraw(struct lustre_agent *agent, struct error *err)
{
    static const int unused_id = INT32_MAX;
    struct llapi_copytool *spare = NULL;
    if (enlist(agent, &unused_id, 1, &spare, err) < 0)
        return -1;
    agent->api->hsm_copytool_unregister(&spare);
    return 0;
}

static bool has_unread(const struct lustre_agent *agent)
{
    for (size_t i = 0; i < agent->link_count; i++) {
        struct pollfd pipe = {agent->api->hsm_copytool_get_fd(agent->links[i].copytool), POLLIN, 0};
        if (!agent->links[i].is_deaf && poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLIN))
            return true;
    }
    return false;
}

int lustre_agent_renew(struct lustre_agent *agent, const int archive_ids[], size_t count,
                       struct error *err)
{
    if (lustre_agent_withdraw(agent, err) < 0)
        return -1;
    if (lustre_agent_is_idle(agent) && !has_unread(agent))
        drop_links(agent);
    if (agent->link_count == MOST_LINKS)
        return error_set(err, EBUSY, "cannot register again until the actions in hand have ended");
    return add_link(agent, archive_ids, count, err);
}

void lustre_agent_remember(struct lustre_agent *agent, int ledger)
{
    agent->ledger = ledger;
    if (file_read_fd(ledger, LEDGER_BYTES, &agent->inherited, &(struct error){0}) < 0)
        buffer_free(&agent->inherited);
}

void agent_write_slot(struct lustre_agent *agent, size_t slot, const struct held_record *record)
{
    /* The ledger only saves a wait, so the work goes on without it. */
    if (agent->ledger >= 0)
        (void)!pwrite(agent->ledger, record, sizeof(*record), (off_t)(slot * sizeof(*record)));
}

static bool find_slot(struct lustre_agent *agent, size_t *slot)
{
    for (*slot = 0; *slot < agent->slot_count; ++*slot)
        if (!agent->slots[*slot])
            return true;
    struct held **slots = reallocarray(agent->slots, *slot + 1, sizeof(struct held *));
    if (slots) {
        agent->slots = slots;
        agent->slot_count++;
    }
    return slots != NULL;
}

static enum lustre_verb verb_of(uint32_t action)
{
    return action == LLAPI_ACTION_ARCHIVE   ? LUSTRE_ARCHIVE
           : action == LLAPI_ACTION_RESTORE ? LUSTRE_RESTORE
           : action == LLAPI_ACTION_REMOVE  ? LUSTRE_REMOVE
                                            : LUSTRE_CANCEL;
}

static struct held *hold(struct lustre_agent *agent, struct llapi_copytool *copytool,
                         const struct held_record *record)
{
    AUTO_FREE struct held *held = malloc(sizeof(*held));
    size_t slot;
    HOLD(&agent->lock);
    if (!held || !find_slot(agent, &slot))
        return NULL;
    *held = (struct held){{verb_of(record->item.action), llapi_id_of(record->item.fid),
                           record->archive_id, record->item.cookie},
                          *record,
                          agent,
                          copytool,
                          slot,
                          .place = -1,
                          .fd = -1};
    held->record.item.length = sizeof(record->item);
    agent->slots[slot] = held;
    agent->in_hand++;
    if (held->action.verb != LUSTRE_CANCEL) {
        agent_write_slot(agent, slot, &held->record);
        return TAKE(held);
    }
    /* Each MDT numbers its own cookies. */
    for (size_t i = 0; i < agent->slot_count; i++)
        if (agent->slots[i] && agent->slots[i]->action.cookie == held->action.cookie &&
            fs_id_equal(agent->slots[i]->action.fid, held->action.fid))
            agent->slots[i]->is_cancelled = true;
    return TAKE(held);
}

void agent_let_go(struct held *held)
{
    struct lustre_agent *agent = held->agent;
    agent_write_slot(agent, held->slot, &(struct held_record){0});
    pthread_mutex_lock(&agent->lock);
    agent->slots[held->slot] = NULL;
    bool is_done = --agent->in_hand == 0 && agent->is_closed;
    pthread_mutex_unlock(&agent->lock);
    close_fd(&held->place);
    close_fd(&held->fd);
    free(held->loose);
    free(held);
    if (is_done)
        destroy(agent);
}

/* Beginning an archive or a restore asks the coordinator whether it still stands. Beginning a
 * removal does not, and by now the copy may be the file's only one. */
static int hand_out_inherited(struct lustre_agent *agent, lustre_action_taker *take, void *context)
{
    AUTO_BUFFER inherited = agent->inherited;
    struct held_record record;
    int count = 0;
    agent->inherited = (struct buffer){0};
    (void)!ftruncate(agent->ledger, 0);
    for (size_t at = 0; at + sizeof(record) <= inherited.length; at += sizeof(record)) {
        memcpy(&record, inherited.data + at, sizeof(record));
        struct held *held = verb_of(record.item.action) == LUSTRE_CANCEL
                                ? NULL
                                : hold(agent, agent->links[0].copytool, &record);
        if (held && (record.is_bound || held->action.verb == LUSTRE_REMOVE)) {
            lustre_action_give_back(&held->action, &(struct error){0});
        } else if (held) {
            take(context, &held->action);
            count++;
        }
    }
    return count;
}

static int hand_out(struct lustre_agent *agent, struct llapi_copytool *copytool,
                    const struct llapi_action_list *list, size_t size, lustre_action_taker *take,
                    void *context)
{
    size_t at = sizeof(*list) + roundup(strnlen(list->filesystem, size - sizeof(*list)) + 1, 8UL);
    struct held_record record = {.archive_id = list->archive_id};
    int count = 0;
    for (uint32_t i = 0; i < list->count && at + sizeof(record.item) <= size; i++) {
        memcpy(&record.item, (const char *)list + at, sizeof(record.item));
        at += roundup(MAX(record.item.length, sizeof(record.item)), 8UL);
        bool is_known =
            record.item.action >= LLAPI_ACTION_ARCHIVE && record.item.action <= LLAPI_ACTION_CANCEL;
        struct held *held = is_known ? hold(agent, copytool, &record) : NULL;
        if (held) {
            take(context, &held->action);
            count++;
        }
    }
    return count;
}

static int read_link(struct lustre_agent *agent, struct link *link, short events,
                     lustre_action_taker *take, void *context)
{
    struct llapi_action_list *list = NULL;
    int size = 0;
    /* Before 2.17 the library takes the end of the pipe for a message. */
    int result =
        events & POLLIN ? agent->api->hsm_copytool_recv(link->copytool, &list, &size) : -EPIPE;
    if (result == 0 && list && (size_t)size > sizeof(*list))
        return hand_out(agent, link->copytool, list, (size_t)size, take, context);
    link->is_deaf = result != -EAGAIN && result != -EINTR;
    return 0;
}

int lustre_agent_receive(struct lustre_agent *agent, int64_t wait_ms, lustre_action_taker *take,
                         void *context, struct error *err)
{
    struct pollfd pipes[MOST_LINKS];
    if (agent->link_count == 0)
        return error_set(err, ENOTCONN, "it is not registered");
    int count = agent->inherited.length > 0 ? hand_out_inherited(agent, take, context) : 0;
    for (size_t i = 0; i < agent->link_count; i++) {
        const struct link *link = &agent->links[i];
        pipes[i] = (struct pollfd){
            link->is_deaf ? -1 : agent->api->hsm_copytool_get_fd(link->copytool), POLLIN, 0};
    }
    if (poll(pipes, agent->link_count, count > 0 ? 0 : (int)MIN(wait_ms, INT32_MAX)) < 0)
        return errno == EINTR ? count : error_sys(err, "cannot wait for Lustre");
    for (size_t i = 0; i < agent->link_count; i++)
        if (pipes[i].revents)
            count += read_link(agent, &agent->links[i], pipes[i].revents, take, context);
    if (count == 0 && agent->links[agent->link_count - 1].is_deaf)
        return error_set(err, ENOTCONN, "Lustre has ended the registration");
    return count;
}

int lustre_events_open(const char *path, struct error *err)
{
    const struct agent_api *api = agent_api_load(err);
    /* The library looks at errno even after a call that succeeded. */
    errno = 0;
    if (!api ||
        llapi_check(api->hsm_register_event_fifo(path), "cannot write events there", err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

void lustre_events_close(const char *path)
{
    const struct agent_api *api = agent_api_load(&(struct error){0});
    if (api)
        api->hsm_unregister_event_fifo(path);
}
