#include "slurm/named.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/user.h"
#include "hsm/claims.h"
#include "slurm/directives.h"
#include "slurm/query.h"

/* job_submit.lua adds this to a job that has directives which Slurm does not show. */
#define FURTHER_DOWN "# the directives are further down"

enum { ID, SHOWN_ID, STATE, UID, ARRAY_ID, ARRAY_TASK, NAME, WORK_DIR, IS_BATCH, BURST_BUFFER };

static const char *const columns[] = {"JobID",      "JobArrayID",  "State", "UserID",
                                      "ArrayJobID", "ArrayTaskID", "Name",  "WorkDir",
                                      "BatchFlag",  "BurstBuffer", NULL};

/* What the tasks of an array share. */
struct submission {
    struct directives directives;
    char *user;
    char *home;
    bool has_own_paths; /* some differ from task to task */
};

static void submission_free(struct submission *submission)
{
    directives_free(&submission->directives);
    free(submission->user);
    free(submission->home);
    *submission = (struct submission){0};
}

/* Naming the states that are over keeps a job in one that a later Slurm adds safe. */
static bool is_over(const char *state)
{
    static const char *const over[] = {"COMPLETED",     "CANCELLED", "FAILED",   "TIMEOUT",
                                       "NODE_FAIL",     "PREEMPTED", "DEADLINE", "BOOT_FAIL",
                                       "OUT_OF_MEMORY", "REVOKED"};
    for (size_t i = 0; i < COUNT_OF(over); i++)
        if (strcmp(state, over[i]) == 0)
            return true;
    return false;
}

static int read_submission(const struct config *config, char *const *row,
                           struct submission *submission, struct error *err)
{
    AUTO_BUFFER script = {0};
    int64_t uid;
    if (!text_to_number(row[UID], UINT32_MAX, &uid))
        return error_set(err, EPROTO, "squeue gives job %s no numeric owner", row[ID]);
    bool may_read = geteuid() == 0 || geteuid() == uid || geteuid() == config_slurm_uid(config);
    if (may_read && strcmp(row[IS_BATCH], "0") != 0 && strstr(row[BURST_BUFFER], FURTHER_DOWN) &&
        query_script(config, row[ID], &script, err) < 0 && err->code != ESRCH)
        return -1;
    const char *text = script.length > 0 ? script.data : row[BURST_BUFFER];
    /* Directives that do not parse are not obeyed either. */
    if (directives_parse("script", text, strlen(text), &submission->directives, err) < 0 &&
        err->code == ENOMEM)
        return -1;
    submission->user = user_name((uid_t)uid, err);
    submission->home = user_home((uid_t)uid, err);
    for (size_t i = 0; i < submission->directives.count; i++) {
        const char *path = submission->directives.items[i].request.path;
        submission->has_own_paths |= strstr(path, "%a") || strstr(path, "%j");
    }
    return submission->user && submission->home ? 0 : -1;
}

static int add_paths(const struct config *config, char *const *row,
                     const struct submission *submission, json_t *list, struct error *err)
{
    bool is_task = isdigit((unsigned char)*row[ARRAY_TASK]);
    /* A pending task may get its own id later, and until then any may be its. */
    bool lacks_id =
        is_task && strcmp(row[ID], row[ARRAY_ID]) == 0 && strcmp(row[STATE], "PENDING") == 0;
    struct symbols symbols = {row[WORK_DIR],
                              submission->home,
                              submission->user,
                              lacks_id ? "*" : row[ID],
                              row[NAME],
                              row[ARRAY_ID],
                              is_task ? row[ARRAY_TASK] : "4294967294"};
    for (size_t i = 0; i < submission->directives.count; i++) {
        bool is_complete;
        AUTO_FREE char *path = directives_expand(submission->directives.items[i].request.path,
                                                 &symbols, &is_complete, err);
        if (!path || claims_add(config, list, row[SHOWN_ID], path, err) < 0)
            return -1;
    }
    return 0;
}

json_t *named_by_jobs(const struct config *config, struct error *err)
{
    AUTO_TABLE table = {0};
    __attribute__((cleanup(submission_free))) struct submission submission = {0};
    json_auto_t *list = json_array();
    const char *array = "";
    if (query_queue(config, "all", columns, &table, err) < 0)
        return NULL;
    for (size_t i = 0; i < table.rows; i++) {
        char *const *row = table_row(&table, i);
        if (is_over(row[STATE]) || !*query_cell(row[BURST_BUFFER]))
            continue;
        if (strcmp(row[ARRAY_ID], array) != 0) {
            array = row[ARRAY_ID];
            submission_free(&submission);
            if (read_submission(config, row, &submission, err) < 0)
                return NULL;
        } else if (!submission.has_own_paths) {
            continue;
        }
        if (add_paths(config, row, &submission, list, err) < 0)
            return NULL;
    }
    if (!list)
        error_memory(err);
    return TAKE(list);
}
