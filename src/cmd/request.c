#include "cmd/request.h"

void request_explain(const char *consequence, struct error *err)
{
    if (client_may_retry(err))
        error_prefix(err, "the manager does not answer%s%s", consequence ? ", so " : "",
                     consequence ? consequence : "");
}

json_t *request_manager(const struct config *config, const struct client_request *request,
                        const char *consequence, struct error *err)
{
    json_t *reply = contact_manager(config, request, NULL, err);
    if (!reply)
        request_explain(consequence, err);
    return reply;
}
