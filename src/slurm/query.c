#include "slurm/query.h"

#include <string.h>

#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/token.h"

enum { COMMAND_TIMEOUT_MS = 60000 };

void query_init(void)
{
    for (char **variable = environ; *variable;) {
        AUTO_FREE char *name = strndup(*variable, strcspn(*variable, "="));
        bool is_option =
            name && (text_starts_with(name, "SQUEUE_") || text_starts_with(name, "SINFO_") ||
                     text_starts_with(name, "SCONTROL_") || strcmp(name, "SLURM_CLUSTERS") == 0);
        if (!is_option || unsetenv(name) < 0)
            variable++;
    }
    setenv("SLURM_TIME_FORMAT", "%s", 1);
}

const char *query_cell(const char *cell)
{
    return strcmp(cell, "(null)") == 0 || strcmp(cell, "N/A") == 0 ? "" : cell;
}

int64_t query_moment(const char *cell)
{
    int64_t seconds;
    return text_to_number(cell, INT64_MAX / 2000, &seconds) ? seconds * 1000 : 0;
}

void table_free(struct table *table)
{
    buffer_free(&table->text);
    free(table->cells);
    *table = (struct table){0};
}

char *const *table_row(const struct table *table, size_t row)
{
    return table->cells + row * table->columns;
}

char *query_program(const struct config *config, const char *name, struct error *err)
{
    return path_join(config->slurm.commands ? config->slurm.commands : "", name, err);
}

static int run(const struct config *config, const char **argv, struct buffer *out,
               struct error *err)
{
    const char *name = argv[0];
    AUTO_BUFFER complaints = {0};
    AUTO_FREE char *program = query_program(config, name, err);
    argv[0] = program;
    int status = program ? process_run(argv, COMMAND_TIMEOUT_MS, out, &complaints, err) : -1;
    if (status <= 0)
        return status;
    const char *text = buffer_text(&complaints);
    return error_set(err, strstr(text, "Invalid job id") ? ESRCH : EIO, "%s: %.*s", name,
                     (int)strcspn(text, "\n"), text);
}

/* Users choose their jobs' names and directories, so no fixed separator is safe. */
static int split(struct table *table, const char *separator, struct error *err)
{
    size_t count = 0;
    for (const char *at = buffer_text(&table->text); (at = strstr(at, separator)); at++)
        count++;
    if (count % table->columns != 0)
        return error_set(err, EPROTO, "Slurm's answer has an unexpected form");
    if (!(table->cells = reallocarray(NULL, count + 1, sizeof(char *))))
        return error_memory(err);
    char *at = table->text.data;
    for (size_t i = 0; i < count; i++) {
        char *end = strstr(at, separator);
        *end = '\0';
        table->cells[i] = at + (i % table->columns == 0 ? strspn(at, "\n") : 0);
        at = end + strlen(separator);
    }
    table->rows = count / table->columns;
    return 0;
}

static int run_table(const struct config *config, const char *command, const char *const options[3],
                     const char *const columns[], struct table *table, struct error *err)
{
    AUTO_FREE char *separator = text_format(err, "|%s|", token_random().text);
    AUTO_BUFFER format = {0};
    for (table->columns = 0; separator && columns[table->columns]; table->columns++)
        buffer_printf(&format, "%s%s:0%s",
                      table->columns ? "," : "--Format=", columns[table->columns], separator);
    if (!separator || buffer_check(&format, err) < 0)
        return -1;
    const char *argv[] = {command,
                          "--noheader",
                          "--all",
                          options[0],
                          options[1],
                          options[2] ? options[2] : format.data,
                          options[2] ? format.data : NULL,
                          NULL};
    if (run(config, argv, &table->text, err) < 0)
        return err->code == ESRCH ? 0 : -1;
    return split(table, separator, err);
}

int query_jobs(const struct config *config, const char *filter, const char *const columns[],
               struct table *table, struct error *err)
{
    return run_table(config, "squeue", (const char *[]){"--states=all", filter, NULL}, columns,
                     table, err);
}

/* Without --array, squeue folds pending tasks that have ids of their own into their array's row. */
int query_queue(const struct config *config, const char *states, const char *const columns[],
                struct table *table, struct error *err)
{
    AUTO_FREE char *filter = text_format(err, "--states=%s", states);
    return filter ? run_table(config, "squeue", (const char *[]){filter, "--local", "--array"},
                              columns, table, err)
                  : -1;
}

int query_nodes(const struct config *config, const char *hostlist, struct table *table,
                struct error *err)
{
    static const char *const columns[] = {"NodeList", "NodeAddr", "NodeHost", "StateCompact", NULL};
    AUTO_FREE char *filter = text_format(err, "--nodes=%s", hostlist);
    return filter ? run_table(config, "sinfo",
                              (const char *[]){"--Node", *hostlist ? filter : "--local", NULL},
                              columns, table, err)
                  : -1;
}

json_t *query_settings(const struct config *config, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (run(config, (const char *[]){"scontrol", "show", "config", NULL}, &text, err) < 0)
        return NULL;
    json_t *settings = json_object();
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        const char *value = strstr(line, " = ");
        line[strcspn(line, " ")] = '\0';
        if (value)
            json_object_set_new(settings, line, json_bytes(query_cell(value + strlen(" = "))));
    }
    if (!settings)
        error_memory(err);
    return settings;
}

int query_release(const struct config *config, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (run(config, (const char *[]){"sinfo", "--version", NULL}, &text, err) < 0)
        return -1;
    char *at = text.data ? strrchr(text.data, ' ') : NULL;
    long year = at ? strtol(at, &at, 10) : 0;
    if (year <= 0 || year > UINT8_MAX || *at != '.')
        return error_set(err, EPROTO, "sinfo --version gives no version");
    return (int)(year << 8 | (strtol(at + 1, NULL, 10) & UINT8_MAX));
}

int query_script(const struct config *config, const char *id, struct buffer *script,
                 struct error *err)
{
    return run(config, (const char *[]){"scontrol", "write", "batch_script", id, "-", NULL}, script,
               err);
}

char *const *query_job(const struct config *config, const char *id, const char *const columns[],
                       struct table *table, struct error *err)
{
    AUTO_FREE char *filter = text_format(err, "--jobs=%s", id);
    if (!filter || query_jobs(config, filter, columns, table, err) < 0)
        return NULL;
    for (size_t i = 0; i < table->rows; i++)
        if (strcmp(table_row(table, i)[0], id) == 0)
            return table_row(table, i);
    error_set(err, ENOENT, "Slurm knows no job %s", id);
    return NULL;
}

enum job_phase query_phase(const char *state)
{
    static const struct {
        const char *state;
        enum job_phase phase;
    } known[] = {
        {"PENDING", PHASE_PENDING},  {"CONFIGURING", PHASE_STARTING},
        {"RUNNING", PHASE_RUNNING},  {"SUSPENDED", PHASE_RUNNING},
        {"STOPPED", PHASE_RUNNING},  {"SIGNALING", PHASE_RUNNING},
        {"RESIZING", PHASE_RUNNING}, {"COMPLETED", PHASE_OVER},
        {"CANCELLED", PHASE_OVER},   {"FAILED", PHASE_OVER},
        {"TIMEOUT", PHASE_OVER},     {"NODE_FAIL", PHASE_OVER},
        {"PREEMPTED", PHASE_OVER},   {"DEADLINE", PHASE_OVER},
        {"BOOT_FAIL", PHASE_OVER},   {"OUT_OF_MEMORY", PHASE_OVER},
        {"REVOKED", PHASE_OVER},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(state, known[i].state) == 0)
            return known[i].phase;
    return PHASE_ENDING;
}

const char *query_exact_id(char *const *row)
{
    return strchr(row[1], '_') ? row[1] : row[0];
}

int query_update_both(const struct config *config, const char *id, const char *first,
                      const char *second, struct error *err)
{
    AUTO_BUFFER ignored = {0};
    AUTO_FREE char *job = text_format(err, "JobId=%s", id);
    return job ? run(config, (const char *[]){"scontrol", "update", job, first, second, NULL},
                     &ignored, err)
               : -1;
}

int query_update_job(const struct config *config, const char *id, const char *setting,
                     struct error *err)
{
    return query_update_both(config, id, setting, NULL, err);
}

int query_wake_scheduler(const struct config *config, const char *id, struct error *err)
{
    AUTO_TABLE table = {0};
    char *const *row = query_job(
        config, id, (const char *[]){"JobID", "JobArrayID", "Requeue", NULL}, &table, err);
    if (!row)
        return -1;
    /* Any update does it, so this one sets a value to what it is. */
    AUTO_FREE char *same = text_format(err, "Requeue=%s", row[2]);
    return same ? query_update_job(config, query_exact_id(row), same, err) : -1;
}
