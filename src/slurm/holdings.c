#include "slurm/holdings.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/text.h"
#include "slurm/order_paths.h"

enum {
    FAN_OUT = 3, /* nodes that share one peer's link; 3 makes a wide job's tree quickest */
    MOST_PEERS = 3,
    MOST_PATHS = 50000,
    MEMORY_MS = 7 * 24 * 3600 * 1000,
    CROWDED_MEMORY_MS = 3600 * 1000,
};

struct holder {
    char *node;
    char *peer;        /* as cache/peer.h spells it */
    char *key;         /* of the job that is bringing the path; NULL once it is there */
    uint64_t preamble; /* a hash of the paths that its job stages first */
    int64_t serial;
    int64_t supplier; /* the serial of the holder that it was sent to, or 0 */
    int load;
};

struct holding {
    char *path;
    int64_t named_at;
    struct holder *holders; /* oldest first */
    size_t count;
};

struct holdings {
    pthread_mutex_t lock;
    struct map paths;
    int64_t serial;
};

struct holdings *holdings_create(struct error *err)
{
    struct holdings *holdings = calloc(1, sizeof(*holdings));
    if (holdings)
        pthread_mutex_init(&holdings->lock, NULL);
    else
        error_memory(err);
    return holdings;
}

static void remove_holder(struct holding *holding, size_t i)
{
    struct holder *holder = &holding->holders[i];
    for (size_t j = 0; holder->supplier && j < holding->count; j++)
        holding->holders[j].load -= holding->holders[j].serial == holder->supplier;
    free(holder->node);
    free(holder->peer);
    free(holder->key);
    memmove(holder, holder + 1, (--holding->count - i) * sizeof(*holder));
}

static void holding_free(void *item)
{
    struct holding *holding = item;
    while (holding->count > 0)
        remove_holder(holding, holding->count - 1);
    free(holding->holders);
    free(holding->path);
    free(holding);
}

void holdings_destroy(struct holdings *holdings)
{
    map_clear(&holdings->paths, holding_free);
    free(holdings);
}

static struct holding *find_holding(struct holdings *holdings, const json_t *path)
{
    struct error ignored;
    struct holding *holding = map_find(&holdings->paths, json_text_at(path, "path"));
    if (!holding && order_path_is(path, STAGE_RO) && holdings->paths.count < MOST_PATHS &&
        (holding = calloc(1, sizeof(*holding))) &&
        (text_replace(&holding->path, json_text_at(path, "path"), &ignored) < 0 ||
         map_add(&holdings->paths, holding, &ignored) < 0))
        holding_free(TAKE(holding));
    if (holding)
        holding->named_at = clock_steady_ms();
    return holding;
}

static struct holder *add_holder(struct holdings *holdings, struct holding *holding,
                                 const struct post *post, const char *key, bool is_coming)
{
    struct error ignored;
    struct holder *grown = reallocarray(holding->holders, holding->count + 1, sizeof(*grown));
    if (!grown)
        return NULL;
    holding->holders = grown;
    struct holder *holder = &grown[holding->count++];
    *holder = (struct holder){
        .node = strdup(post->name),
        .peer = text_format(&ignored, "%s %s %s", post->hostname, post->address, key),
        .key = is_coming ? strdup(key) : NULL,
        .serial = ++holdings->serial,
    };
    if (holder->node && holder->peer && (holder->key || !is_coming))
        return holder;
    remove_holder(holding, holding->count - 1);
    return NULL;
}

struct choice {
    struct holder *holders[MOST_PEERS];
    size_t count;
};

static void choose(struct choice *choice, struct holder *holder)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->holders[i] == holder)
            return;
    if (holder && choice->count < MOST_PEERS)
        choice->holders[choice->count++] = holder;
}

/* First the least busy node that has it, then one that is getting it and has room below it in the
 * tree, then the root of that tree in case that one dies. */
static struct choice choose_peers(const struct holding *holding, const char *node,
                                  uint64_t preamble)
{
    struct holder *ready = NULL;
    struct holder *parent = NULL;
    struct holder *root = NULL;
    for (size_t i = 0; i < holding->count; i++) {
        struct holder *holder = &holding->holders[i];
        if (strcmp(holder->node, node) == 0)
            continue;
        if (!holder->key && (!ready || holder->load <= ready->load))
            ready = holder;
        /* Nobody should wait while another job stages data that is no use to them. */
        if (!holder->key || (holder->preamble != 0 && holder->preamble != preamble))
            continue;
        root = root ? root : holder;
        parent = parent || holder->load >= FAN_OUT ? parent : holder;
    }
    struct choice choice = {0};
    choose(&choice, ready && (ready->load < FAN_OUT || !parent) ? ready : NULL);
    choose(&choice, parent);
    choose(&choice, root);
    for (size_t i = holding->count; i-- > 0;)
        if (!holding->holders[i].key && strcmp(holding->holders[i].node, node) != 0)
            choose(&choice, &holding->holders[i]);
    return choice;
}

static void claim_path(struct holdings *holdings, const struct post *post, const char *key,
                       json_t *path, uint64_t preamble)
{
    struct holding *holding = order_path_is(path, STAGE_OUT) ? NULL : find_holding(holdings, path);
    if (!holding)
        return;
    struct choice choice = choose_peers(holding, post->name, preamble);
    json_t *peers = json_array();
    for (size_t i = 0; i < choice.count; i++)
        json_array_append_new(peers, json_bytes(choice.holders[i]->peer));
    json_object_set_new(path, "peers", peers);

    size_t supplier = choice.count > 0 ? (size_t)(choice.holders[0] - holding->holders) : SIZE_MAX;
    struct holder *own =
        order_path_is(path, STAGE_RO) ? add_holder(holdings, holding, post, key, true) : NULL;
    if (own)
        own->preamble = preamble;
    if (own && supplier != SIZE_MAX) {
        own->supplier = holding->holders[supplier].serial;
        holding->holders[supplier].load++;
    }
}

json_t *holdings_claim(struct holdings *holdings, const struct post *post, const json_t *order)
{
    json_t *own = json_deep_copy(order);
    const json_t *paths = json_object_get(own, "paths");
    uint64_t preamble = 0;
    HOLD(&holdings->lock);
    for (size_t i = 0; !post->is_relayed && i < json_array_size(paths); i++) {
        json_t *path = json_array_get(paths, i);
        const char *name = json_text_at(path, "path");
        claim_path(holdings, post, json_text_at(order, "key"), path, preamble);
        if (order_path_is(path, STAGE_RO))
            preamble = XXH3_64bits_withSeed(name, strlen(name), preamble);
    }
    return own;
}

void holdings_settle(struct holdings *holdings, const struct post *post, const json_t *order)
{
    const json_t *paths = json_object_get(order, "paths");
    const char *key = json_text_at(order, "key");
    bool is_reported = strcmp(json_text_at(post->report, "key"), key) == 0;
    HOLD(&holdings->lock);
    for (size_t i = 0; !post->is_relayed && i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        const json_t *outcome = json_array_get(json_object_get(post->report, "paths"), i);
        /* What an unfinished copy has got is worth taking too. */
        bool is_held = is_reported &&
                       (order_path_is_local(outcome) || json_int_at(outcome, "copied_files") > 0);
        struct holding *holding =
            order_path_is(path, STAGE_RO) ? find_holding(holdings, path) : NULL;
        for (size_t j = holding ? holding->count : 0; j-- > 0;) {
            const struct holder *holder = &holding->holders[j];
            if (strcmp(holder->node, post->name) == 0 &&
                (holder->key ? strcmp(holder->key, key) == 0 : is_held))
                remove_holder(holding, j);
        }
        if (holding && is_held)
            add_holder(holdings, holding, post, key, false);
    }
}

int holdings_find(struct holdings *holdings, const json_t *order, size_t most,
                  struct strings *nodes, struct error *err)
{
    const json_t *paths = json_object_get(order, "paths");
    size_t first = 0;
    while (first < json_array_size(paths) && !order_path_is(json_array_get(paths, first), STAGE_RO))
        first++;
    HOLD(&holdings->lock);
    const struct holding *holding =
        map_find(&holdings->paths, json_text_at(json_array_get(paths, first), "path"));
    for (size_t i = holding ? holding->count : 0; i-- > 0 && nodes->count < most;)
        if (!holding->holders[i].key && strings_add(nodes, holding->holders[i].node, err) < 0)
            return -1;
    return 0;
}

void holdings_expire(struct holdings *holdings)
{
    struct error ignored;
    HOLD(&holdings->lock);
    size_t count = holdings->paths.count;
    int64_t oldest = clock_steady_ms() - (count > MOST_PATHS / 2 ? CROWDED_MEMORY_MS : MEMORY_MS);
    AUTO_FREE void **all = map_items(&holdings->paths, &ignored);
    for (size_t i = 0; all && i < count; i++) {
        struct holding *holding = all[i];
        if (holding->named_at < oldest) {
            map_remove(&holdings->paths, holding);
            holding_free(holding);
        }
    }
}
