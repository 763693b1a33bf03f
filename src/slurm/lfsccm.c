#include "slurm/lfsccm.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "slurm/hostlist.h"
#include "slurm/words.h"

void lfsccm_free(struct lfsccm *lfsccm)
{
    for (size_t i = 0; i < lfsccm->count; i++)
        free(lfsccm->nodes[i].name);
    free(lfsccm->nodes);
    free(lfsccm->file);
    *lfsccm = (struct lfsccm){0};
}

static int read_setting(char *word, struct lfsccm_node *node, struct strings *names,
                        struct error *err)
{
    char *value = word_plain(word);
    const char *key = strsep(&value, "=");
    int64_t *id = strcasecmp(key, "rwid") == 0   ? &node->rwid
                  : strcasecmp(key, "roid") == 0 ? &node->roid
                                                 : NULL;
    if (!value || (!id && strcasecmp(key, "NodeName") != 0))
        return error_set(err, EINVAL, "'%s' is not a setting; write NodeName=NAME rwid=N roid=N",
                         key);
    if (id ? *id != 0 : names->count > 0)
        return error_set(err, EINVAL, "%s is given twice; put each node on a line of its own", key);
    if (!id)
        return hostlist_expand(value, names, err);
    return text_to_number(value, UINT32_MAX, id)
               ? 0
               : error_set(err, EINVAL, "%s=%s is not a number", key, value);
}

static int read_line(const char *line, size_t length, int number, struct lfsccm *lfsccm,
                     struct error *err)
{
    AUTO_STRINGS words = {0};
    AUTO_STRINGS names = {0};
    struct lfsccm_node node = {.line = number};
    bool continues;
    if (!words_split(line, line + length, &words, &continues, err))
        return -1;
    for (size_t i = 0; i < words.count; i++)
        if (read_setting(words.items[i], &node, &names, err) < 0)
            return -1;
    if (names.count == 0)
        return words.count == 0 ? 0 : error_set(err, EINVAL, "the line has no NodeName");
    struct lfsccm_node *grown =
        reallocarray(lfsccm->nodes, lfsccm->count + names.count, sizeof(*grown));
    if (!grown)
        return error_memory(err);
    lfsccm->nodes = grown;
    for (size_t i = 0; i < names.count; i++) {
        node.name = TAKE(names.items[i]);
        grown[lfsccm->count++] = node;
    }
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct lfsccm_node *)a)->name, ((const struct lfsccm_node *)b)->name);
}

int lfsccm_parse(const char *file, const char *text, size_t length, struct lfsccm *lfsccm,
                 struct error *err)
{
    struct lines lines;
    const char *line;
    if (text_replace(&lfsccm->file, file, err) < 0 || lines_begin(&lines, text, length, err) < 0)
        return error_wrap(err, "%s", file);
    for (size_t size; lines_next(&lines, &line, &size);)
        if (read_line(line, size, lines.number, lfsccm, err) < 0)
            return error_wrap(err, "%s:%d", file, lines.number);
    if (lfsccm->count > 0)
        qsort(lfsccm->nodes, lfsccm->count, sizeof(*lfsccm->nodes), compare_names);
    for (size_t i = 1; i < lfsccm->count; i++)
        if (compare_names(&lfsccm->nodes[i - 1], &lfsccm->nodes[i]) == 0)
            return error_set(err, EINVAL, "%s:%d: node %s is also on line %d", file,
                             lfsccm->nodes[i].line, lfsccm->nodes[i].name,
                             lfsccm->nodes[i - 1].line);
    return 0;
}

int lfsccm_load(const struct config *config, const char *slurm_dir, struct lfsccm *lfsccm,
                struct error *err)
{
    AUTO_BUFFER text = {0};
    const char *named = config->slurm.lfsccm_conf;
    AUTO_FREE char *file = path_join(named ? named : slurm_dir, named ? "" : "lfsccm.conf", err);
    if (!file)
        return -1;
    if (file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, err) < 0)
        return err->code == ENOENT && !named ? 0 : -1;
    return lfsccm_parse(file, buffer_text(&text), text.length, lfsccm, err);
}

static const struct lfsccm_node *find_node(const struct lfsccm *lfsccm, const char *name)
{
    struct lfsccm_node wanted = {.name = (char *)name};
    return lfsccm->count == 0
               ? NULL
               : bsearch(&wanted, lfsccm->nodes, lfsccm->count, sizeof(wanted), compare_names);
}

int lfsccm_complete(struct config *config, struct error *err)
{
    AUTO_LFSCCM lfsccm = {0};
    if (config->pcc.roid || config->pcc.rwid)
        return 0;
    AUTO_FREE char *slurm_dir = config_slurm_directory(err);
    if (!slurm_dir || lfsccm_load(config, slurm_dir, &lfsccm, err) < 0)
        return -1;
    const struct lfsccm_node *node = find_node(&lfsccm, host_own().name);
    if (node || (node = find_node(&lfsccm, host_short().name))) {
        config->pcc.roid = node->roid;
        config->pcc.rwid = node->rwid;
    }
    return 0;
}

bool lfsccm_has_cache(const struct lfsccm *lfsccm, const char *node)
{
    return lfsccm->count == 0 || find_node(lfsccm, node);
}
