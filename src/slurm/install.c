#include "slurm/install.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "slurm/lfsccm.h"
#include "slurm/plugin_stamp.h"

extern const char burst_buffer_lua[];
extern const char job_submit_lua[];

#define HEADER \
    "-- Written by `millrace slurm install`, which replaces this file when it is run again.\n"
#define SITE_SCRIPT "job_submit.site.lua"
#define SUSPEND_WRAPPER "millrace-suspend"

enum { TIMEOUT_MARGIN_SECONDS = 600 };

struct installer {
    const struct config *config;
    const char *path;
    int dir;
    struct buffer *out;
    struct strings own; /* the paths of the files below */
};

enum { PROGRAM, WORKER, MODULE, SPANK, SITE };

static int find_own_files(struct installer *installer, struct error *err)
{
    static const char *const files[][2] = {{"millrace", MILLRACE_BINDIR},
                                           {"millrace-worker", MILLRACE_LIBDIR},
                                           {"millrace_lua.so", MILLRACE_LIBDIR},
                                           {PLUGIN_FILE, MILLRACE_LIBDIR}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = process_find_own(files[i][0], files[i][1], err);
        if (!path || strings_add(&installer->own, path, err) < 0)
            return -1;
        if (access(path, R_OK) < 0)
            return error_sys(err, "%s%s", path,
                             i == SPANK ? ", which needs Slurm's headers to be built" : "");
    }
    return strings_addf(&installer->own, err, "%s/" SITE_SCRIPT, installer->path);
}

/* Every Lua since 5.1 reads a decimal escape the same way. */
static void add_lua_setting(struct buffer *text, const char *name, const char *value)
{
    buffer_printf(text, "    %s = \"", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        buffer_printf(text, isalnum(*at) || strchr("/._- ", *at) ? "%c" : "\\%03d", *at);
    buffer_add_text(text, "\",\n");
}

static char *read_lua_string(const char *at, struct error *err)
{
    AUTO_BUFFER text = {0};
    for (; *at && *at != '"'; at++) {
        char byte = *at;
        if (byte == '\\' && strspn(at + 1, "0123456789") >= 3) {
            byte = (char)((at[1] - '0') * 100 + (at[2] - '0') * 10 + at[3] - '0');
            at += 3;
        }
        buffer_add(&text, &byte, 1);
    }
    return buffer_take(&text, err);
}

/* Returns 0 with no text if there is no such file. */
static int read_existing(const struct installer *installer, const char *name, struct buffer *text,
                         struct error *err)
{
    return file_read(installer->dir, name, LIMIT_SCRIPT_BYTES, text, err) < 0 && err->code != ENOENT
               ? -1
               : 0;
}

static int write_file(const struct installer *installer, const char *name,
                      const struct buffer *text, struct error *err)
{
    mode_t mode = text_starts_with(buffer_text(text), "#!") ? 0755 : 0644;
    if (file_replace(installer->dir, name, text, mode, FILE_DURABLE, err) < 0)
        return -1;
    buffer_printf(installer->out, "# wrote %s/%s\n", installer->path, name);
    return 0;
}

/* A link, not a rename: slurmctld may load the script at any moment. */
static int keep_foreign(const struct installer *installer, const char *name, const char *kept_as,
                        struct error *err)
{
    AUTO_BUFFER existing = {0};
    AUTO_BUFFER kept = {0};
    if (read_existing(installer, name, &existing, err) < 0 ||
        read_existing(installer, kept_as, &kept, err) < 0)
        return -1;
    if (existing.length == 0 || text_starts_with(existing.data, HEADER) ||
        strcmp(existing.data, buffer_text(&kept)) == 0)
        return 0;
    if (io_link(installer->dir, name, installer->dir, kept_as) < 0)
        return error_sys(err, "cannot keep the site's %s as %s", name, kept_as);
    buffer_printf(installer->out, "# kept the site's own %s as %s\n", name, kept_as);
    return 0;
}

static int write_shim(const struct installer *installer, const char *name, const char *body,
                      struct error *err)
{
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, HEADER "local installed = {\n");
    add_lua_setting(&text, "module", installer->own.items[MODULE]);
    add_lua_setting(&text, "program", installer->own.items[PROGRAM]);
    add_lua_setting(&text, "config", installer->config->file);
    add_lua_setting(&text, "site_script", installer->own.items[SITE]);
    buffer_printf(&text, "}\n\n%s", body);
    return write_file(installer, name, &text, err);
}

int install_check_shim(const char *slurm_dir, const char *name, struct error *err)
{
    static const char *const needs[] = {"    module = \"", "    program = \"", "    config = \""};
    AUTO_BUFFER text = {0};
    AUTO_FREE char *path = path_join(slurm_dir, name, err);
    if (!path || file_read(AT_FDCWD, path, LIMIT_SCRIPT_BYTES, &text, err) < 0)
        return -1;
    if (!text_starts_with(buffer_text(&text), HEADER))
        return error_set(err, EINVAL, "%s is not millrace's", path);
    if (!strstr(text.data,
                text_starts_with(name, "job_submit") ? job_submit_lua : burst_buffer_lua))
        return error_set(err, EINVAL, "%s was changed, or is of another release", path);
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        const char *value = strstr(text.data, needs[i]);
        AUTO_FREE char *file = value ? read_lua_string(value + strlen(needs[i]), err) : NULL;
        if (file && access(file, F_OK) < 0)
            return error_sys(err, "%s needs %s", path, file);
    }
    return 0;
}

int64_t install_other_timeout(const struct config *config)
{
    return config->slurm.stage_timeout / 1000 + TIMEOUT_MARGIN_SECONDS;
}

static int write_burst_buffer_conf(const struct installer *installer, struct error *err)
{
    AUTO_BUFFER text = {0};
    long long seconds = install_other_timeout(installer->config);
    if (file_exists(installer->dir, "burst_buffer.conf")) {
        buffer_printf(installer->out,
                      "# left burst_buffer.conf as it is; it needs Directive=PCC, and "
                      "OtherTimeout=%lld or more\n",
                      seconds);
        return 0;
    }
    buffer_printf(&text,
                  "Directive=PCC\n# Longer than millrace's stage_timeout, so that Slurm never "
                  "holds a job.\nOtherTimeout=%lld\n",
                  seconds);
    return write_file(installer, "burst_buffer.conf", &text, err);
}

/* SuspendProgram takes no arguments of its own, so it needs a script. */
static int write_suspend_wrapper(const struct installer *installer, struct error *err)
{
    AUTO_BUFFER text = {0};
    const char *program = installer->own.items[PROGRAM];
    const char *config = installer->config->file;
    if (strchr(program, '\'') || strchr(config, '\''))
        return error_set(err, EINVAL, SUSPEND_WRAPPER " cannot hold a path with a quote in it");
    buffer_printf(&text,
                  "#!/bin/sh\n# Written by `millrace slurm install`.\n"
                  "exec '%s' -c '%s' slurm suspend \"$@\"\n",
                  program, config);
    return write_file(installer, SUSPEND_WRAPPER, &text, err);
}

static int write_plugstack(const struct installer *installer, struct error *err)
{
    AUTO_BUFFER old = {0};
    AUTO_BUFFER text = {0};
    char *const *own = installer->own.items;
    const char *const paths[] = {own[SPANK], own[WORKER], own[PROGRAM], installer->config->file};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (strpbrk(paths[i], " \t\n#"))
            return error_set(err, EINVAL,
                             "plugstack.conf cannot hold a path with a blank or '#', such as %s",
                             paths[i]);
    if (read_existing(installer, "plugstack.conf", &old, err) < 0)
        return -1;
    /* First, so that a container plugin finds the views in place. Optional, so that sbatch still
     * works on a login node that lacks it. */
    buffer_printf(&text, "optional %s worker=%s program=%s config=%s\n", paths[0], paths[1],
                  paths[2], paths[3]);
    for (char *rest = old.data; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        if (!strstr(line, PLUGIN_FILE) || *line == '#')
            buffer_printf(&text, "%s\n", line);
    }
    return write_file(installer, "plugstack.conf", &text, err);
}

static void installer_free(struct installer *installer)
{
    close_fd(&installer->dir);
    strings_free(&installer->own);
}

int install_shims(const struct config *config, const char *slurm_dir, struct buffer *out,
                  struct error *err)
{
    AUTO_FREE char *path = realpath(slurm_dir, NULL);
    __attribute__((cleanup(installer_free))) struct installer installer = {
        config, path, path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1, out, {0}};
    AUTO_LFSCCM lfsccm = {0};
    if (installer.dir < 0)
        return error_set(err, errno,
                         "%s: %s; name slurm.conf's directory with --dir, or set SLURM_CONF",
                         slurm_dir, strerror(errno));
    if (!config->file)
        return error_set(err, ENOENT,
                         "there is no configuration; write " MILLRACE_SYSTEM_CONFIG
                         " first (see millrace.conf(5))");
    if (find_own_files(&installer, err) < 0 || lfsccm_load(config, path, &lfsccm, err) < 0 ||
        keep_foreign(&installer, "job_submit.lua", SITE_SCRIPT, err) < 0 ||
        keep_foreign(&installer, "burst_buffer.lua", "burst_buffer.lua.before-millrace", err) < 0 ||
        write_plugstack(&installer, err) < 0 ||
        write_shim(&installer, "burst_buffer.lua", burst_buffer_lua, err) < 0 ||
        write_shim(&installer, "job_submit.lua", job_submit_lua, err) < 0 ||
        write_burst_buffer_conf(&installer, err) < 0 ||
        (config->slurm.suspend_program && write_suspend_wrapper(&installer, err) < 0))
        return -1;
    if (lfsccm.count > 0)
        buffer_printf(out, "# only the %zu node%s in %s will stage data\n", lfsccm.count,
                      lfsccm.count == 1 ? "" : "s", lfsccm.file);
    buffer_add_text(
        out, "# Put these lines in slurm.conf, adding lua to any JobSubmitPlugins that you have,\n"
             "# then restart slurmctld and each slurmd:\n"
             "BurstBufferType=burst_buffer/lua\nJobSubmitPlugins=lua\n");
    if (config->slurm.suspend_program)
        buffer_printf(out, "SuspendProgram=%s/" SUSPEND_WRAPPER "\n", path);
    return buffer_check(out, err);
}
