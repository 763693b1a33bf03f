#include "cmd/serve.h"

#include "base/log.h"

struct server *serve(const struct config *config, struct server_options options, struct error *err)
{
    options.munge_socket = config->munge.socket;
    options.trusted = config_slurm_uid(config);
    struct server *server = server_start(&options, err);
    if (server && options.socket)
        log_note("%s is listening on %s", options.audience, options.socket);
    else if (server)
        log_note("%s is listening on %s port %d", options.audience, options.address, options.port);
    return server;
}
