#include "lab/workshop.h"

#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

enum { ANSWER_FD = 3 };

struct cooking {
    const struct order *order;
    const char *dir;
    const char *final;
    int answer;
};

struct layer_cache *workshop_cache(struct workshop *shop, struct error *err)
{
    if (!shop->cache)
        shop->cache = layer_cache_open(shop->cache_path, err);
    return shop->cache;
}

void workshop_note(struct workshop *shop, const struct layer *layer, const char *what, bool built)
{
    size_t i;
    const json_t *noted;
    json_array_foreach (shop->layers, i, noted)
        if (strcmp(json_text_at(noted, "name"), layer->name) == 0)
            return;
    json_array_append_new(shop->layers, json_pack("{s:s, s:o, s:b}", "name", layer->name, "what",
                                                  json_bytes(what), "built", built));
}

static int cook(const void *context, struct error *err)
{
    const struct cooking *cooking = context;
    const struct order *order = cooking->order;
    AUTO_STRINGS argv = {0};
    if (strings_add(&argv, "bash", err) < 0 || strings_add(&argv, "-c", err) < 0 ||
        strings_addf(&argv, err,
                     "set -euo pipefail; umask 022; fail() { echo \"$*\" >&2; exit 1; }; "
                     "PATH=$PATH:/usr/sbin:/sbin; %s\nmake_%s \"$@\"",
                     order->recipes, order->kind) < 0 ||
        strings_add(&argv, order->kind, err) < 0)
        return -1;
    for (const char *const *word = order->arguments ?: order->key; *word; word++)
        if (strings_add(&argv, *word, err) < 0)
            return -1;
    if (chdir(cooking->dir) < 0 || setenv("LAYER", cooking->final, 1) < 0)
        return error_sys(err, "cannot enter %s", cooking->dir);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "cannot start bash") : process_wait(pid);
    if (cooking->answer >= 0 && dup2(dup(cooking->answer), ANSWER_FD) < 0)
        _exit(126);
    execvp(argv.items[0], argv.items);
    perror("cannot run bash");
    _exit(127);
}

static int run_recipe(struct workshop *shop, const struct cooking *cooking, struct error *err)
{
    const struct order *order = cooking->order;
    int64_t start = clock_steady_ms();
    struct batch batch = {.jobs = &(struct job){order->kind, cook, cooking}, .count = 1};
    int result = batch_run(&batch, shop->journal, err);
    journal_time(shop->journal, "build", start);
    if (result == 0 || batch.status == 0)
        return result;
    error_fill(err, EIO, "cannot make %s", order->what);
    return batch_explain(&batch, shop->journal, err);
}

const struct layer *workshop_get(struct workshop *shop, const struct order *order,
                                 struct error *err)
{
    struct digest given = digest_words(order->key);
    struct digest key = digest_words(WORDS(order->recipes, given.text));
    struct layer_cache *cache = workshop_cache(shop, err);
    struct layer *layer =
        cache ? layer_cache_claim(cache, order->kind, &key, shop->journal->progress, err) : NULL;
    if (!layer)
        return NULL;
    workshop_note(shop, layer, order->what, layer->draft);
    if (!layer->draft)
        return layer;
    report(shop->journal->progress, "making %s", order->what);
    if (run_recipe(shop, &(struct cooking){order, layer->draft, layer->path, -1}, err) == 0 &&
        layer_cache_publish(cache, layer, order->what, err) == 0)
        return layer;
    layer_cache_abandon(cache, layer);
    return NULL;
}

int workshop_ask(struct workshop *shop, const struct order *order, const struct layer *area,
                 struct buffer *answer, struct error *err)
{
    AUTO_FD int fd = file_scratch(err);
    if (fd < 0 || run_recipe(shop, &(struct cooking){order, area->path, area->path, fd}, err) < 0)
        return -1;
    lseek(fd, 0, SEEK_SET);
    return file_read_fd(fd, LIMIT_CONFIG_BYTES, answer, err);
}

int layer_read(const struct layer *layer, const char *name, struct buffer *out, struct error *err)
{
    AUTO_FREE char *path = path_join(layer->path, name, err);
    if (!path || file_read(AT_FDCWD, path, LIMIT_CONFIG_BYTES, out, err) < 0)
        return -1;
    buffer_truncate(out, strcspn(buffer_text(out), "\n"));
    return 0;
}

int workshop_digest(struct workshop *shop, const char *path, enum digest_scope scope,
                    struct digest *digest, struct error *err)
{
    struct digest stamps;
    AUTO_BUFFER text = {0};
    struct layer_cache *cache = workshop_cache(shop, err);
    if (!cache || digest_path(path, DIGEST_STAMPS, &stamps, err) < 0)
        return -1;
    stamps = digest_words(WORDS(stamps.text, scope == DIGEST_OWNERS ? "owners" : ""));
    struct layer *layer = layer_cache_claim(cache, "hash", &stamps, shop->journal->progress, err);
    if (!layer)
        return err->code == EACCES ? digest_path(path, scope, digest, err) : -1;
    if (!layer->draft) {
        int result = layer_read(layer, "sha256", &text, err);
        snprintf(digest->text, sizeof(digest->text), "%s", buffer_text(&text));
        return result;
    }
    AUTO_FD int draft = open(layer->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (digest_path(path, scope, digest, err) == 0) {
        buffer_add_text(&text, digest->text);
        if (file_replace(draft, "sha256", &text, 0644, FILE_ATOMIC, err) == 0 &&
            layer_cache_publish(cache, layer, path, err) == 0)
            return 0;
    }
    layer_cache_abandon(cache, layer);
    return -1;
}
