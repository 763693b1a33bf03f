#include "policy/audit.h"

#include <time.h>

#include "base/io.h"
#include "base/json.h"

enum { USUAL_LINE_BYTES = 1024, LONG_LINE_BYTES = 64 << 10 };

int audit_open(struct engine *engine, struct error *err)
{
    if (engine->audit < 0)
        engine->audit =
            open(engine->audit_path,
                 O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0600);
    return engine->audit < 0 ? error_sys(err, "cannot open the audit log %s", engine->audit_path)
                             : 0;
}

int audit_make_room(struct engine *engine, size_t lines, struct error *err)
{
    off_t end = lseek(engine->audit, 0, SEEK_END);
    off_t room = (off_t)lines * USUAL_LINE_BYTES + LONG_LINE_BYTES;
    if (end >= 0 && fallocate(engine->audit, FALLOC_FL_KEEP_SIZE, end, room) < 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return error_sys(err, "cannot write the audit log %s", engine->audit_path);
    return 0;
}

int audit_close(struct engine *engine, struct error *err)
{
    AUTO_FD int fd = take_fd(&engine->audit);
    if (fd >= 0 && io_sync(fd) < 0 && errno != EINVAL)
        return error_sys(err, "cannot write the audit log %s", engine->audit_path);
    return 0;
}

/* Takes `fields`. */
static int append(struct engine *engine, const struct policy *policy, json_t *fields,
                  struct error *err)
{
    AUTO_BUFFER line = {0};
    char moment[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(moment, sizeof(moment), "%Y-%m-%dT%H:%M:%SZ", &parts);
    json_auto_t *record = json_pack("{s:s, s:s}", "time", moment, "policy", policy->name);
    json_append(&line, json_object_update_new(record, fields) < 0 ? NULL : record);
    buffer_add_text(&line, "\n");
    if (buffer_check(&line, err) < 0 || audit_open(engine, err) < 0)
        return -1;
    if (io_write(engine->audit, line.data, line.length) < 0)
        return error_sys(err, "cannot write the audit log %s", engine->audit_path);
    return 0;
}

int audit_deed(const struct deed *deed, struct error *err)
{
    const struct catalog_item *item = &deed->subject.item;
    AUTO_FREE char *path = subject_path(&deed->subject, err);
    if (!path)
        return -1;
    json_t *fields =
        json_pack("{s:o, s:s, s:o, s:s, s:I, s:I, s:s, s:o*, s:o*}", "rule",
                  json_bytes(deed->verdict.rule ? deed->verdict.rule->name : ""), "action",
                  action_names[deed->kind], "path", json_bytes(path), "id",
                  fs_id_show(item->id).text, "uid", (json_int_t)item->entry.uid, "size",
                  (json_int_t)item->entry.size, "result", deed->error_code ? "failed" : "done",
                  "detail", deed->detail.length > 0 ? json_bytes(deed->detail.data) : NULL, "error",
                  deed->error_text ? json_bytes(deed->error_text) : NULL);
    return append(deed->subject.engine, deed->policy, fields, err);
}

int audit_alert(struct engine *engine, const struct policy *policy, const char *text,
                struct error *err)
{
    report(&engine->setup.warnings, "alert: %s: %s", policy->name, text);
    if (engine->setup.is_dry)
        return 0;
    return append(engine, policy,
                  json_pack("{s:s, s:o}", "action", "alert", "detail", json_bytes(text)), err);
}
