#include "slurm/suspend.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/pool.h"
#include "base/process.h"
#include "base/text.h"
#include "queue/contact.h"
#include "slurm/dispatch.h"
#include "slurm/hostlist.h"
#include "slurm/query.h"

enum { ANSWER_MS = 5000, LONGEST_PAUSE_MS = 15000 };

static char *const *find_row(const struct table *table, const char *node)
{
    for (size_t i = 0; i < table->rows; i++)
        if (strcmp(table_row(table, i)[NODE_NAME], node) == 0)
            return table_row(table, i);
    return NULL;
}

int suspend_begin(const struct config *config, const char *node_list, struct run_record *nodes,
                  struct error *err)
{
    AUTO_STRINGS names = {0};
    AUTO_TABLE table = {0};
    if (!config->slurm.suspend_program)
        return error_set(err, EINVAL, "the configuration has no suspend_program in block 'slurm'");
    if (hostlist_expand(node_list, &names, err) < 0)
        return -1;
    if (query_nodes(config, node_list, &table, err) < 0)
        table_free(&table);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char *const *row = find_row(&table, name);
        struct post *post = run_record_add_post(nodes, err);
        if (!post || text_replace(&post->name, name, err) < 0 ||
            text_replace(&post->address, row ? row[NODE_ADDRESS] : name, err) < 0 ||
            text_replace(&post->hostname, row ? row[NODE_HOSTNAME] : name, err) < 0)
            return -1;
    }
    return 0;
}

struct inquiry {
    const struct config *config;
    struct run_record *nodes;
};

static json_t *ask_manager(const struct config *config, const char *node, struct error *err)
{
    AUTO_FREE char *target = text_format(err, "/v1/nodes/%s/output", node);
    struct client_request request = {"GET", target, NULL, ANSWER_MS};
    return target ? contact_manager(config, &request, NULL, err) : NULL;
}

/* Leaves the post open unless the node is known to hold nothing. */
static void inquire(void *context, size_t i)
{
    const struct inquiry *inquiry = context;
    struct post *post = &inquiry->nodes->posts[i];
    struct error err;
    json_auto_t *answer = dispatch_output(inquiry->config, post, &err);
    if (!answer)
        answer = ask_manager(inquiry->config, post->name, &err);
    const json_t *jobs = json_object_get(answer, "jobs");
    const char *first = json_string_value(json_array_get(jobs, 0));
    post->is_open = !json_is_array(jobs) || json_array_size(jobs) > 0;
    free(post->problem);
    post->problem = first ? text_format(&err, "it holds output of job %s", first)
                          : text_format(&err, "neither its daemon nor the manager answers");
}

static void drop_closed(struct run_record *nodes)
{
    size_t kept = 0;
    for (size_t i = 0; i < nodes->post_count; i++) {
        if (nodes->posts[i].is_open)
            nodes->posts[kept++] = nodes->posts[i];
        else
            post_free(&nodes->posts[i]);
    }
    nodes->post_count = kept;
}

/* In sinfo's short states, '%' marks a node that is being powered down and '~' one that is. It may
 * not show such a node at all. */
static bool is_resumed(const struct table *table, const char *node)
{
    char *const *row = find_row(table, node);
    return row && !strpbrk(row[NODE_STATE], "%~");
}

/* Its output goes to a file: a pipe would stay open for as long as what it leaves running. */
static int run_site_program(const char *program, const char *names, struct error *err)
{
    char said[LIMIT_ERROR_TEXT] = "";
    AUTO_FD int log = file_scratch(err);
    pid_t pid =
        process_start((const char *[]){program, names, NULL}, (int[]){-1, log, log}, false, err);
    if (pid < 0)
        return -1;
    int status = process_wait(pid);
    io_read_at(log, said, sizeof(said) - 1, 0);
    return status == 0
               ? 0
               : error_set(err, EIO, "%s %s exited with %d: %s", program, names, status, said);
}

static int suspend_closed(const struct config *config, struct run_record *nodes,
                          const struct table *states, struct error *err)
{
    AUTO_BUFFER names = {0};
    for (size_t i = 0; i < nodes->post_count; i++) {
        struct post *post = &nodes->posts[i];
        if (is_resumed(states, post->name))
            post->is_open = false;
        else if (!post->is_open)
            buffer_printf(&names, "%s%s", names.length ? "," : "", post->name);
    }
    drop_closed(nodes);
    if (buffer_check(&names, err) < 0 || names.length == 0)
        return names.failed ? -1 : 0;
    return run_site_program(config->slurm.suspend_program, names.data, err);
}

int suspend_clear_nodes(const struct config *config, struct run_record *nodes, struct error *err)
{
    pool_for(nodes->post_count, DISPATCH_THREADS, inquire, &(struct inquiry){config, nodes});
    return suspend_closed(config, nodes, &(struct table){0}, err);
}

void suspend_when_clear(const struct config *config, struct run_record *nodes,
                        const struct reporter *problems)
{
    for (int64_t pause = 500; nodes->post_count > 0;) {
        AUTO_TABLE states = {0};
        struct error err;
        clock_back_off(&pause, LONGEST_PAUSE_MS);
        pool_for(nodes->post_count, DISPATCH_THREADS, inquire, &(struct inquiry){config, nodes});
        /* Slurm is asked last, so that its word is as fresh as can be. */
        if (query_nodes(config, "", &states, &err) == 0 &&
            suspend_closed(config, nodes, &states, &err) < 0)
            report(problems, "%s", err.text);
    }
}
