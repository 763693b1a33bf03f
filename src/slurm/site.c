#include "slurm/site.h"

#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "slurm/hostlist.h"
#include "slurm/query.h"

enum { SLURM_DEFAULT_SECONDS = 300, GRACE_MS = 60000 };

int site_load(const struct config *config, struct site *site, struct error *err)
{
    site->config = config;
    AUTO_FREE char *slurm_dir = config_slurm_directory(err);
    if (!slurm_dir || lfsccm_load(config, slurm_dir, &site->lfsccm, err) < 0)
        return -1;
    if (config->gateway.nodes && hostlist_expand(config->gateway.nodes, &site->relayed, err) < 0)
        return error_wrap(err, "%s: the gateway's nodes", config->file);
    strings_sort(&site->relayed);
    return 0;
}

void site_free(struct site *site)
{
    lfsccm_free(&site->lfsccm);
    strings_free(&site->relayed);
}

int site_add_posts(const struct site *site, const char *node_list, struct run_record *run,
                   struct error *err)
{
    AUTO_TABLE nodes = {0};
    if (query_nodes(site->config, node_list, &nodes, err) < 0)
        return -1;
    for (size_t i = 0; i < nodes.rows; i++) {
        char *const *row = table_row(&nodes, i);
        if (i > 0 && strcmp(row[NODE_NAME], table_row(&nodes, i - 1)[NODE_NAME]) == 0)
            continue;
        struct post *post = run_record_add_post(run, err);
        if (!post || text_replace(&post->name, row[NODE_NAME], err) < 0 ||
            text_replace(&post->address, row[NODE_ADDRESS], err) < 0 ||
            text_replace(&post->hostname, row[NODE_HOSTNAME], err) < 0)
            return -1;
        post->is_relayed = strings_contain_sorted(&site->relayed, post->name);
        post->is_open = post->is_relayed || lfsccm_has_cache(&site->lfsccm, post->name);
        if (!post->is_open &&
            !(post->problem = text_format(err, "the node is not in %s", site->lfsccm.file)))
            return -1;
    }
    return 0;
}

char *site_file(const char *name)
{
    struct error ignored;
    AUTO_FREE char *dir = config_slurm_directory(&ignored);
    return dir ? path_join(dir, name, &ignored) : NULL;
}

char *site_burst_buffer_setting(const char *name)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    AUTO_FREE char *file = site_file("burst_buffer.conf");
    if (!file || file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, &ignored) < 0)
        return NULL;
    const char *value = "";
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "#")] = '\0';
        const char *setting = strcasestr(line, name);
        if (setting && strchr(setting, '='))
            value = strchr(setting, '=') + 1;
    }
    value += strspn(value, " \t\"");
    return strndup(value, strcspn(value, " \t\r\""));
}

/* In milliseconds, or 0 if it is not known or there is none. */
static int64_t other_timeout(void)
{
    AUTO_FREE char *value = site_burst_buffer_setting("OtherTimeout");
    int64_t seconds = !value ? 0 : *value ? strtoll(value, NULL, 10) : SLURM_DEFAULT_SECONDS;
    return MIN(MAX(seconds, 0), INT32_MAX) * 1000;
}

struct site_limits site_limits(const struct config *config)
{
    int64_t allowed = other_timeout();
    int64_t wanted = config->slurm.stage_timeout;
    if (allowed == 0)
        return (struct site_limits){wanted ? wanted + GRACE_MS : 0, wanted};
    int64_t margin = MIN(allowed / 4, GRACE_MS);
    int64_t stage_ms = wanted ? MIN(wanted, allowed - 2 * margin) : allowed - 2 * margin;
    return (struct site_limits){MIN(stage_ms + GRACE_MS, allowed - margin), stage_ms};
}
