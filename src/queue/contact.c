#include "queue/contact.h"

static bool is_here(const struct config *config)
{
    return access(config->manager.socket, F_OK) == 0;
}

bool contact_is_possible(const struct config *config)
{
    return config->manager.host || is_here(config);
}

json_t *contact_manager(const struct config *config, const struct client_request *request,
                        const struct patience *patience, struct error *err)
{
    struct endpoint endpoint = {is_here(config) ? config->manager.socket : NULL,
                                config->manager.host,
                                (int)config->manager.port,
                                "manager",
                                config->munge.socket,
                                config_slurm_uid(config)};
    if (endpoint.socket || endpoint.host)
        return client_call_while(&endpoint, request, patience, err);
    error_set(err, ECONNREFUSED, "%s is not there, and no manager host is set",
              config->manager.socket);
    return NULL;
}
