#include "slurm/inputs.h"

#include <string.h>

#include "base/log.h"
#include "hsm/claims.h"
#include "hsm/restore.h"

static void log_for_job(void *id, const char *text)
{
    log_line("job %s: %s", (const char *)id, text);
}

void inputs_restore(const struct config *config, const struct job *job)
{
    struct error err;
    for (size_t i = 0; i < job->path_count; i++) {
        const struct request *request = &job->paths[i].request;
        if (request->mode != STAGE_OUT &&
            hsm_restore_for_job(config, request->path, (struct reporter){log_for_job, job->id},
                                &err) < 0)
            log_for_job(job->id, err.text);
    }
}

void inputs_note_use(const struct config *config, const struct run_record *run)
{
    const json_t *paths = json_object_get(run->order, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        struct error err;
        bool is_used = false;
        for (size_t j = 0; !is_used && j < run->post_count; j++) {
            const json_t *seen = json_array_get(json_object_get(run->posts[j].report, "paths"), i);
            is_used = strcmp(json_text_at(seen, "placement"), "local") == 0 &&
                      strcmp(json_text_at(seen, "mode"), "out") != 0 &&
                      json_int_at(seen, "files") > 0;
        }
        AUTO_FREE char *path =
            is_used ? json_to_bytes(json_object_get(json_array_get(paths, i), "path"), &err) : NULL;
        if (is_used && (!path || claims_note_use(config, path, &err) < 0))
            log_line("job %s: %s", json_text_at(run->order, "id"), err.text);
    }
}
