#include "cmd/warm.h"

#include <pwd.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "base/user.h"
#include "cmd/request.h"

static json_t *make_request(const struct warm_options *options, char *const *paths,
                            struct error *err)
{
    AUTO_STRINGS absolute = {0};
    uid_t uid = getuid();
    if (options->user && user_find_uid(options->user, &uid, err) < 0)
        return NULL;
    const struct passwd *account = options->user ? getpwuid(uid) : NULL;
    if (options->user && !account) {
        error_set(err, EINVAL, "there is no user %s", options->user);
        return NULL;
    }
    for (; *paths; paths++) {
        AUTO_FREE char *path = path_from_here(*paths, err);
        if (!path || strings_add(&absolute, path, err) < 0)
            return NULL;
    }
    return json_pack("{so so sI sI sI}", "nodes", json_bytes(options->nodes), "paths",
                     json_strings(&absolute), "uid", (json_int_t)uid, "gid",
                     (json_int_t)(account ? account->pw_gid : getgid()), "bandwidth",
                     (json_int_t)options->bandwidth);
}

static void complain(const json_t *node, const json_t *said)
{
    struct error ignored;
    AUTO_FREE char *text = json_to_bytes(said, &ignored);
    if (text)
        report(&cli_warnings, "%s: %s", json_text_at(node, "name"), text);
}

/* Returns whether all paths are there. */
static bool show_node(const json_t *node, bool prints)
{
    const json_t *paths = json_object_get(node, "paths");
    const json_t *warnings = json_object_get(node, "warnings");
    size_t local = 0;
    complain(node, json_object_get(node, "error"));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        complain(node, json_array_get(warnings, i));
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (strcmp(json_text_at(path, "placement"), "local") != 0)
            continue;
        local++;
        if (!prints)
            continue;
        printf("%-12s %9lld %10s %10s %10s %9s", json_text_at(node, "name"),
               (long long)json_int_at(path, "files"), units_size(json_int_at(path, "bytes")).text,
               units_size(json_int_at(path, "copied_bytes")).text,
               units_size(json_int_at(path, "peer_bytes")).text,
               units_duration(json_int_at(path, "stage_ms")).text);
        cli_print_bytes("  ", json_object_get(path, "path"), "\n");
    }
    return local > 0 && local == json_array_size(paths);
}

int warm_remotely(const struct cli *cli, const struct warm_options *options, char *const *paths)
{
    struct error err;
    AUTO(config) config = cli_config(cli);
    json_auto_t *request = config ? make_request(options, paths, &err) : NULL;
    if (!request)
        return config ? cli_fail(&err, EXIT_USAGE) : EXIT_USAGE;
    struct client_request warm = {"POST", "/v1/warm", request, 0};
    json_auto_t *reply = request_manager(config, &warm, NULL, &err);
    if (!reply)
        return cli_fail_by_code(&err);
    bool prints = !options->as_json && !options->is_quiet;
    if (options->as_json)
        cli_print_json(reply);
    if (prints)
        printf("%-12s %9s %10s %10s %10s %9s  %s\n", "NODE", "FILES", "SIZE", "COPIED",
               "FROM PEERS", "TIME", "PATH");
    const json_t *nodes = json_object_get(reply, "nodes");
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (!show_node(json_array_get(nodes, i), prints))
            status = EXIT_FAILURE;
    return status;
}
