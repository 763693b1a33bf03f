/* Loads the queue, and prints requests a second.
 *
 *     queue-load flow DEPTH COUNT    through the manager, with movers that do nothing
 *     queue-load bare DEPTH COUNT    only the same inserts and deletes, with no manager running
 *
 * Both fill the queue to DEPTH, and keep it there while COUNT requests go through. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "queue/contact.h"
#include "queue/database.h"
#include "queue/requests.h"
#include "queue/vantage.h"

/* A lease holds a pack's worth, which makes it one batch. Each batch is spread over directories
 * all over the tree, as a policy's is, so the manager must look for duplicates. */
enum { BATCH = 2048, FILE_BYTES = 32 << 10, DIRECTORIES = 16, MOVERS = 2, COLUMNS = 11 };

struct load {
    const struct config *config;
    json_t *vantage;
    _Atomic int64_t batches;
    _Atomic int64_t left;
    struct first_error failure;
};

struct named {
    char path[64];
    struct fs_id_text file;
};

static struct named name_of(int64_t batch, int i)
{
    struct named named = {.file = fs_id_show((struct fs_id){(uint64_t)(batch * BATCH + i), 1})};
    snprintf(named.path, sizeof(named.path), "project%02d/run%07lld/sample%05d.dat",
             i % DIRECTORIES, (long long)batch, i);
    return named;
}

static json_t *post(const struct load *load, const char *target, json_t *body, struct error *err)
{
    json_auto_t *owned = body;
    return contact_manager(load->config, &(struct client_request){"POST", target, owned, 0}, NULL,
                           err);
}

static int submit(struct load *load, struct error *err)
{
    int64_t batch = load->batches++;
    json_t *files = json_array();
    for (int i = 0; i < BATCH; i++) {
        struct named named = name_of(batch, i);
        json_array_append_new(files, json_pack("[ssi]", named.path, named.file.text, FILE_BYTES));
    }
    json_auto_t *reply =
        post(load, "/v1/tickets", json_pack("{ssso}", "verb", "archive", "files", files), err);
    return reply ? 0 : -1;
}

static int do_nothing(struct load *load, struct error *err)
{
    json_auto_t *lease = post(load, "/v1/leases",
                              json_pack("{s{sssi}so}", "mover", "name", "idle", "slots", MOVERS,
                                        "vantage", json_deep_copy(load->vantage)),
                              err);
    AUTO(requests) batch = lease ? requests_from_json(lease, err) : NULL;
    if (!batch || batch->count != BATCH)
        return batch ? error_set(err, EIO, "a lease has %zu requests", batch->count) : -1;
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i]->outcome = OUTCOME_NEEDLESS;
    for (AUTO_FREE char *target = text_format(err, "/v1/leases/%s", batch->lease.text); target;) {
        json_auto_t *reply = post(load, target, requests_outcomes_to_json(batch), err);
        if (!reply || json_is_true(json_object_get(reply, "is_settled")))
            return reply ? 0 : -1;
    }
    return -1;
}

static void keep_flowing(void *context, size_t unused)
{
    struct load *load = context;
    struct error err;
    while (!load->failure.claimed && load->left-- > 0)
        if (submit(load, &err) < 0 || do_nothing(load, &err) < 0)
            first_error_keep(&load->failure, &err);
}

static int64_t flow(const struct config *config, int64_t depth, int64_t count, struct error *err)
{
    AUTO(fs) fs = fs_open(config->filesystem.path, err);
    json_auto_t *vantage = fs ? vantage_of(fs, err) : NULL;
    struct load load = {config, vantage, .left = count};
    if (!vantage)
        return -1;
    while (load.batches < depth)
        if (submit(&load, err) < 0)
            return -1;
    int64_t start = clock_steady_ns();
    pool_for(MOVERS, MOVERS, keep_flowing, &load);
    return first_error_get(&load.failure, err) < 0 ? -1 : clock_steady_ns() - start;
}

static int write_batch(struct db *db, int64_t batch, bool adds, struct error *err)
{
    static struct named names[BATCH];
    static struct db_value args[BATCH * COLUMNS];
    size_t width = adds ? COLUMNS : 2;
    for (size_t i = 0; i < BATCH; i++) {
        names[i] = name_of(batch, (int)i);
        const struct db_value row[COLUMNS] = {db_text(names[i].path),
                                              db_int(batch),
                                              db_int(1),
                                              db_text(""),
                                              db_text(""),
                                              db_text(names[i].file.text),
                                              db_int(FILE_BYTES),
                                              db_text(""),
                                              db_int(INT64_MAX),
                                              db_int(0),
                                              db_int(0)};
        memcpy(args + i * width, row, width * sizeof(*row));
    }
    if (db_script(db, "begin", err) < 0 ||
        db_run_each(db, adds ? "add_request" : "drop_request",
                    &(struct db_each){args, width, .count = BATCH}, err) < 0)
        return -1;
    return db_script(db, "commit", err);
}

static int64_t bare(const struct config *config, int64_t depth, int64_t count, struct error *err)
{
    AUTO(db) db = database_open(config, err);
    int64_t start = 0;
    for (int64_t batch = 0; db && batch < depth + count; batch++) {
        start = batch == depth ? clock_steady_ns() : start;
        if (write_batch(db, batch, true, err) < 0 ||
            (batch >= depth && write_batch(db, batch - depth, false, err) < 0))
            return -1;
    }
    return db ? clock_steady_ns() - start : -1;
}

int main(int argc, char **argv)
{
    struct error err;
    int64_t depth, count;
    if (argc != 4 || !text_to_number(argv[2], INT32_MAX, &depth) ||
        !text_to_number(argv[3], INT32_MAX, &count))
        return 2;
    depth = (depth + BATCH - 1) / BATCH;
    count = (count + BATCH - 1) / BATCH;
    AUTO(config) config = config_load(NULL, &err);
    int64_t ns =
        config ? (strcmp(argv[1], "bare") == 0 ? bare : flow)(config, depth, count, &err) : -1;
    if (ns < 0) {
        fprintf(stderr, "queue-load: %s\n", err.text);
        return EXIT_FAILURE;
    }
    printf("%.0f\n", (double)(count * BATCH) * 1e9 / (double)ns);
    return EXIT_SUCCESS;
}
