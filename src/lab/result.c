#include "lab/result.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/dir.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

#define MANIFEST "manifest.json"

void result_close(struct result *result)
{
    free(TAKE(result->path));
    close_fd(&result->dir);
}

static char *series_path(const struct spec *spec, const char *results, struct error *err)
{
    AUTO_FREE char *top =
        results ? path_from_here(results, err) : path_join(spec->dir, "results", err);
    return top ? path_join(top, spec->name, err) : NULL;
}

static int enter(struct result *result, struct error *err)
{
    if (!result->path)
        return -1;
    if (mkdir(result->path, 0755) < 0 ||
        (result->dir = open(result->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot make %s", result->path);
    return 0;
}

int result_create(struct result *result, const struct spec *spec, const char *results,
                  struct error *err)
{
    AUTO_FREE char *series = series_path(spec, results, err);
    if (!series || dir_make_all(series, 0755, err) < 0)
        return error_wrap(err, "name another place with --results");
    do {
        struct timespec now;
        struct tm parts;
        char moment[32];
        clock_gettime(CLOCK_REALTIME, &now);
        strftime(moment, sizeof(moment), "%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &parts));
        free(result->path);
        result->path = text_format(err, "%s/%s.%03ldZ", series, moment, now.tv_nsec / 1000000);
        if (enter(result, err) == 0)
            return 0;
    } while (err->code == EEXIST);
    return -1;
}

int result_create_below(struct result *result, const struct result *parent, const char *name,
                        struct error *err)
{
    result->path = path_join(parent->path, name, err);
    return enter(result, err);
}

json_t *result_latest(const struct spec *spec, const char *results, struct error *err)
{
    AUTO_FREE char *series = series_path(spec, results, err);
    AUTO_FD int dir = series ? open(series, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_STRINGS names = {0};
    if (!series || (dir >= 0 && dir_list(dir, &names, err) < 0))
        return NULL;
    for (size_t i = names.count; i-- > 0;) {
        AUTO_FD int folder = dir_open(dir, names.items[i]);
        json_auto_t *manifest = folder < 0 ? NULL : json_read(folder, MANIFEST, err);
        const char *outcome = json_text_at(manifest, "outcome");
        if (strcmp(outcome, "passed") != 0 && strcmp(outcome, "failed") != 0)
            continue;
        json_object_set_new(manifest, "path", json_bytes(names.items[i]));
        return TAKE(manifest);
    }
    return json_null();
}

int result_write_json(const struct result *result, const char *name, const json_t *value,
                      struct error *err)
{
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    AUTO_BUFFER content = {0};
    if (!text)
        return error_memory(err);
    buffer_printf(&content, "%s\n", text);
    return file_replace(result->dir, name, &content, 0644, FILE_ATOMIC, err);
}

int result_write_manifest(const struct result *result, const struct spec *spec,
                          const struct plan *plan, json_t *manifest, struct error *err)
{
    json_object_set_new(manifest, "millrace", json_string(MILLRACE_VERSION));
    json_object_set_new(manifest, "backend", json_string(spec->backend));
    if (plan) {
        json_object_set_new(manifest, "digest", json_string(plan->digest.text));
        json_object_set(manifest, "inputs", plan->inputs);
        json_object_set(manifest, "layers", plan->shop.layers);
        json_object_set(manifest, "packages", plan->packages);
    }
    if (file_replace(result->dir, "lab.yaml", &spec->text, 0644, FILE_ATOMIC, err) < 0)
        return -1;
    return result_write_json(result, MANIFEST, manifest, err);
}

/* XML has no way to write most control characters, so they are shown as \xNN. */
static void add_xml(struct buffer *out, const char *text)
{
    while (*text) {
        size_t length = text_utf8_length(text);
        unsigned char byte = (unsigned char)*text;
        bool is_unwritable = length == 0 || (byte < ' ' && byte != '\n' && byte != '\t') ||
                             text_starts_with(text, "\xef\xbf\xbe") ||
                             text_starts_with(text, "\xef\xbf\xbf");
        if (is_unwritable)
            buffer_printf(out, "\\x%02x", byte);
        else if (strchr("<>&\"", byte))
            buffer_printf(out, "&#%d;", byte);
        else
            buffer_add(out, text, length);
        text += is_unwritable ? 1 : length;
    }
}

static void add_case(struct buffer *out, const char *suite, const json_t *row)
{
    const char *outcome = json_text_at(row, "outcome");
    const char *element = strcmp(outcome, "failed") == 0 ? "failure" : outcome;
    buffer_add_text(out, "  <testcase classname=\"");
    add_xml(out, suite);
    buffer_add_text(out, "\" name=\"");
    add_xml(out, json_text_at(row, "name"));
    buffer_printf(out, "\" time=\"%.3f\">", json_number_value(json_object_get(row, "seconds")));
    if (strcmp(outcome, "passed") != 0) {
        buffer_printf(out, "<%s message=\"", element);
        add_xml(out, json_text_at(row, "message"));
        buffer_add_text(out, "\">");
        add_xml(out, json_text_at(row, "detail"));
        buffer_printf(out, "</%s>", element);
    }
    buffer_add_text(out, "</testcase>\n");
}

static int count_cases(const json_t *cases, const char *outcome)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(cases); i++)
        count += strcmp(json_text_at(json_array_get(cases, i), "outcome"), outcome) == 0;
    return count;
}

int result_write_junit(const struct result *result, const char *suite, const json_t *cases,
                       struct error *err)
{
    AUTO_BUFFER out = {0};
    buffer_add_text(&out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"");
    add_xml(&out, suite);
    buffer_printf(&out, "\" tests=\"%zu\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n",
                  json_array_size(cases), count_cases(cases, "failed"), count_cases(cases, "error"),
                  count_cases(cases, "skipped"));
    for (size_t i = 0; i < json_array_size(cases); i++)
        add_case(&out, suite, json_array_get(cases, i));
    buffer_add_text(&out, "</testsuite>\n");
    return file_replace(result->dir, "junit.xml", &out, 0644, FILE_ATOMIC, err);
}

static int git(const char *const *argv, struct buffer *out, struct error *err)
{
    AUTO_BUFFER complaints = {0};
    int status = process_run(argv, 0, out, &complaints, err);
    if (status > 0)
        return error_set(err, EIO, "cannot commit the result: %s%s", buffer_text(&complaints),
                         buffer_text(out));
    return status;
}

int result_check_repository(const struct spec *spec, const char *results, struct error *err)
{
    AUTO_BUFFER top = {0};
    AUTO_BUFFER ignored = {0};
    AUTO_FREE char *series = series_path(spec, results, err);
    if (!series ||
        git(WORDS("git", "-C", spec->dir, "rev-parse", "--show-toplevel"), &top, err) < 0 ||
        git(WORDS("git", "-C", spec->dir, "var", "GIT_COMMITTER_IDENT"), &ignored, err) < 0)
        return -1;
    /* git refuses a path outside the repository. */
    return git(WORDS("git", "--literal-pathspecs", "-C", spec->dir, "ls-files", "--", series),
               &ignored, err);
}

int result_commit(const struct result *result, const struct spec *spec, const char *summary,
                  struct error *err)
{
    AUTO_BUFFER said = {0};
    AUTO_FREE char *subject = text_format(err, "Record that %s %s", spec->name, summary);
    if (!subject || git(WORDS("git", "--literal-pathspecs", "-C", spec->dir, "add", "--force", "--",
                              result->path),
                        &said, err) < 0)
        return -1;
    return git(WORDS("git", "--literal-pathspecs", "-C", spec->dir, "commit", "--quiet", "-m",
                     subject, "--", result->path),
               &said, err);
}
