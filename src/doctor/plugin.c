/* check_plugin(): whether this host's Slurm will load the SPANK plugin. It is read, never loaded.
 */
#include <glob.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "slurm/plugin_stamp.h"
#include "slurm/query.h"

#define CHECK "plugin"
#define CONFIGLESS_STACK "/run/slurm/conf/plugstack.conf"

enum { MOST_INCLUDES = 4 };

static int find_line(const char *file, int depth, struct strings *words);

static void follow_include(const char *file, const char *pattern, int depth, struct strings *words)
{
    glob_t found;
    struct error ignored;
    AUTO_FREE char *dir = path_parent(file, &ignored);
    AUTO_FREE char *whole = dir ? path_absolute(dir, pattern, &ignored) : NULL;
    if (!whole || depth == MOST_INCLUDES || glob(whole, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && words->count == 0; i++)
        find_line(found.gl_pathv[i], depth + 1, words);
    globfree(&found);
}

/* Gives the plugin's path, and then its arguments. Returns how many those are. */
static int find_line(const char *file, int depth, struct strings *words)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, &ignored);
    for (char *rest = text.data; rest && words->count == 0;) {
        char *line = strsep(&rest, "\n"), *place;
        line[strcspn(line, "#")] = '\0';
        const char *kind = strtok_r(line, " \t\r", &place);
        const char *word = kind ? strtok_r(NULL, " \t\r", &place) : NULL;
        if (word && strcasecmp(kind, "include") == 0)
            follow_include(file, word, depth, words);
        else if (word && strcmp(path_name(word), PLUGIN_FILE) == 0)
            for (; word; word = strtok_r(NULL, " \t\r", &place))
                strings_add(words, word, &ignored);
    }
    return (int)words->count;
}

static void check_stamp(struct doctor *doctor, const char *path, const struct buffer *plugin)
{
    struct error err;
    const char *own = PLUGIN_STAMP MILLRACE_VERSION " ";
    const char *stamp = memmem(buffer_text(plugin), plugin->length, own, strlen(own));
    if (!stamp) {
        doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM,
                              "%s is not of millrace " MILLRACE_VERSION, path),
                   "install the same release of the plugin, and run millrace slurm install");
        return;
    }
    long built_for = strtol(stamp + strlen(own), NULL, 0) >> 8;
    int release = query_release(doctor->config, &err);
    if (release < 0)
        doctor_cause(
            doctor_say(doctor, CHECK, GRADE_SKIPPED, "this host's release of Slurm is not known"),
            err.text);
    else if (release != built_for)
        doctor_fix(
            doctor_say(doctor, CHECK, GRADE_PROBLEM,
                       "%s was built for Slurm %ld.%02ld, and Slurm %d.%02d will not load it", path,
                       built_for >> 8, built_for & 0xff, release >> 8, release & 0xff),
            "build it against this Slurm's headers, install it, and restart slurmd");
}

static char *find_stack(const char *plugstack, struct error *err)
{
    AUTO_FREE char *dir = config_slurm_directory(err);
    AUTO_FREE char *file =
        dir ? path_absolute(dir, *plugstack ? plugstack : "plugstack.conf", err) : NULL;
    if (file && !file_exists(AT_FDCWD, file) && file_exists(AT_FDCWD, CONFIGLESS_STACK))
        return text_format(err, CONFIGLESS_STACK);
    return TAKE(file);
}

void check_plugin(struct doctor *doctor, const char *plugstack)
{
    AUTO_STRINGS words = {0};
    AUTO_BUFFER plugin = {0};
    struct error err;
    AUTO_FREE char *stack = find_stack(plugstack, &err);
    if (!stack || find_line(stack, 0, &words) == 0) {
        doctor_fix(
            doctor_say(doctor, CHECK, GRADE_PROBLEM,
                       "%s does not name " PLUGIN_FILE ", so jobs do not see what is staged",
                       stack ? stack : "plugstack.conf"),
            "run millrace slurm install on the controller, and copy its plugstack.conf here");
        return;
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *path =
            i > 0 && strchr(words.items[i], '=') ? strchr(words.items[i], '=') + 1 : words.items[i];
        if (*path == '/' && access(path, F_OK) < 0)
            doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM, "%s names %s, which is not there",
                                  stack, path),
                       "install millrace and its configuration at the same paths on every host");
    }
    if (file_read(AT_FDCWD, words.items[0], LIMIT_MESSAGE_BYTES, &plugin, &err) == 0)
        check_stamp(doctor, words.items[0], &plugin);
    else if (*words.items[0] != '/' || err.code != ENOENT)
        doctor_cause(doctor_say(doctor, CHECK, GRADE_SKIPPED, "its version is not known"),
                     err.text);
    doctor_approve(doctor, CHECK, "%s suits this Slurm", words.items[0]);
}
