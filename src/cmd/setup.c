#include "cmd/setup.h"

#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/verb.h"

void setup_free(struct setup *setup)
{
    strings_free(&setup->settings);
    cleanup_archive_config(&setup->described);
}

void setup_option(const struct cli *cli, struct setup *setup, int option)
{
    struct error err;
    if (option == 'a')
        setup->typed_url = optarg;
    if (option == 's' && !strchr(optarg, '='))
        exit(cli_usage(cli, "--set: '%s' is not like NAME=VALUE", optarg));
    if (option == 's' && strings_add(&setup->settings, optarg, &err) < 0)
        exit(cli_fail(&err, EXIT_FAILURE));
}

static char *find_file(const struct cli *cli, struct error *err)
{
    return cli->config_file ? path_from_here(cli->config_file, err) : config_own_file(err);
}

struct config *setup_config(const struct cli *cli)
{
    struct error err;
    AUTO_FREE char *file = find_file(cli, &err);
    if (!file) {
        cli_error_line(NULL, err.text);
        return NULL;
    }
    bool is_new = access(file, F_OK) < 0 && errno == ENOENT;
    return cli_config(&(struct cli){.config_file = is_new ? "/dev/null" : file});
}

static bool is_same_url(const char *a, const char *b)
{
    const char *rest = strlen(a) < strlen(b) ? path_below(a, b) : path_below(b, a);
    return rest && !*rest;
}

static int apply_settings(struct setup *setup, struct error *err)
{
    AUTO_STRINGS names = {0};
    for (size_t i = 0; i < setup->settings.count; i++) {
        const char *setting = setup->settings.items[i];
        int length = (int)strcspn(setting, "=");
        if (strings_addf(&names, err, "%.*s", length, setting) < 0 ||
            archive_config_set(setup->described, names.items[i], setting + length + 1, err) < 0)
            return -1;
    }
    return 0;
}

int setup_choose(struct setup *setup, const struct config *config, struct error *err)
{
    if (!setup->typed_url)
        return setup->settings.count > 0 ? error_set(err, EINVAL, "--set needs --archive") : 0;
    AUTO_FREE char *url = verb_url(setup->typed_url, err);
    if (!url || !(setup->described = archive_config_create(url, err)))
        return -1;
    for (const struct archive_config *at = config->archives; at; at = at->next) {
        setup->described->id = MAX(setup->described->id, at->id + 1);
        setup->archive = is_same_url(at->url, url) ? at : setup->archive;
    }
    if (setup->archive && setup->settings.count > 0)
        return error_set(err, EINVAL, "%s has that archive already; change its settings there",
                         config->file);
    if (setup->archive)
        return 0;
    setup->archive = setup->described;
    if (apply_settings(setup, err) < 0)
        return -1;
    if (archive_config_find(config->archives, setup->described->id, err))
        return error_set(err, EINVAL, "another archive has id %d", (int)setup->described->id);
    return archive_config_check(setup->described, err);
}

static void add_setting(struct buffer *text, const char *name, size_t length, const char *value)
{
    buffer_printf(text, "    %.*s = \"", (int)length, name);
    for (; *value; value++)
        buffer_printf(text, strchr("\"\\", *value) ? "\\%c" : "%c", *value);
    buffer_add_text(text, "\";\n");
}

static void add_archive(struct buffer *text, const struct setup *setup)
{
    buffer_printf(text, "\narchive {\n    id = %d;\n", (int)setup->archive->id);
    add_setting(text, "url", strlen("url"), setup->archive->url);
    for (size_t i = 0; i < setup->settings.count; i++) {
        const char *setting = setup->settings.items[i];
        size_t length = strcspn(setting, "=");
        if (strncasecmp(setting, "id=", 3) != 0 && strncasecmp(setting, "url=", 4) != 0)
            add_setting(text, setting, length, setting + length + 1);
    }
    buffer_add_text(text, "}\n");
}

/* A path with a newline, or a setting that was given twice, would spoil the whole file. */
static int check_text(const struct buffer *text, struct error *err)
{
    AUTO_FD int fd = file_scratch(err);
    if (fd < 0 || buffer_check(text, err) < 0)
        return -1;
    if (write(fd, text->data, text->length) != (ssize_t)text->length)
        return error_sys(err, "cannot write a temporary file");
    AUTO(config) config = config_load(path_of_fd(fd).text, err);
    return config ? 0 : error_wrap(err, "the configuration could not hold that");
}

static int rewrite(const char *file, const struct setup *setup, const char *root, struct error *err)
{
    AUTO_BUFFER text = {0};
    struct stat old = {.st_mode = 0644};
    AUTO_FREE char *real = realpath(file, NULL);
    AUTO_FREE char *parent = path_parent(real ? real : file, err);
    if (!parent || dir_make_all(parent, 0755, err) < 0 ||
        (stat(file, &old) == 0 && file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, err) < 0))
        return -1;
    if (root) {
        buffer_printf(&text, "%sfilesystem {\n", text.length > 0 ? "\n" : "");
        add_setting(&text, "path", strlen("path"), root);
        buffer_add_text(&text, "}\n");
    }
    if (setup->archive && setup->archive == setup->described)
        add_archive(&text, setup);
    AUTO_FD int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "cannot open %s", parent);
    if (check_text(&text, err) < 0)
        return -1;
    return file_replace(dir, path_name(real ? real : file), &text, old.st_mode & 0777, FILE_DURABLE,
                        err);
}

char *setup_write(const struct cli *cli, const struct setup *setup, const struct config *config,
                  const char *root, struct error *err)
{
    AUTO_FREE char *file = find_file(cli, err);
    bool has_news =
        !config->filesystem.path || (setup->archive && setup->archive == setup->described);
    if (!file || (has_news && rewrite(file, setup, config->filesystem.path ? NULL : root, err) < 0))
        return NULL;
    return TAKE(file);
}
