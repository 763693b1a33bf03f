/* What a store in front of tape needs beyond the others. */
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/pool.h"
#include "store/backend.h"
#include "store/site.h"

enum { RECALLS_AT_ONCE = 64 };

struct recall {
    struct store *store;
    const struct strings *keys;
};

/* Whoever reads the object next will hear of any trouble. */
static void touch(void *context, size_t i)
{
    const struct recall *recall = context;
    struct error ignored;
    char byte;
    AUTO(download) download = download_open(recall->store, recall->keys->items[i], &ignored);
    if (download)
        download_read(download, &byte, 1, 0, &ignored);
}

int store_recall(struct store *store, const struct strings *keys, struct error *err)
{
    const struct archive_config *config = store->config;
    if (!config->recall_command) {
        if (store->ops->recalls_when_read)
            pool_for(keys->count, RECALLS_AT_ONCE, touch, &(struct recall){store, keys});
        return 0;
    }
    AUTO_BUFFER lines = {0};
    for (size_t i = 0; i < keys->count; i++)
        if (!strchr(keys->items[i], '\n'))
            buffer_printf(&lines, "%s\n", keys->items[i]);
    AUTO_FD int input = file_scratch(err);
    if (input < 0 || buffer_check(&lines, err) < 0)
        return -1;
    if (io_write_at(input, lines.data, lines.length, 0) < 0)
        return error_sys(err, "cannot write a temporary file");
    struct site_call call = {"recall_command", config->recall_command,
                             .timeout_ms = config->timeout, .input = &input};
    return site_run(&call, err);
}

int store_confirm(struct store *store, const char *key, struct error *err)
{
    const struct archive_config *config = store->config;
    struct site_call call = {"confirm_command", config->confirm_command, key,
                             .timeout_ms = config->timeout};
    if (!call.command || site_run(&call, err) == 0)
        return 1;
    return err->code == EREMOTEIO ? 0 : -1;
}
