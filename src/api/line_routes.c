/* What another node's daemon may ask over a line. */
#include <string.h>

#include "api/routes.h"
#include "cache/gateway.h"
#include "cache/supply.h"

static int pull(const struct parley *parley, struct error *err)
{
    return supply_dataset(parley->shepherd->cache, parley->request, parley->line, err);
}

static const struct {
    const char *name;
    int (*answer)(const struct parley *parley, struct error *err);
} verbs[] = {
    {"pull", pull},           {"open", gateway_open},   {"list", gateway_list},
    {"fetch", gateway_pull},  {"unpin", gateway_unpin}, {"push", gateway_push},
    {"sync", gateway_sync},   {"end", gateway_end},     {"append", gateway_append},
    {"check", gateway_check},
};

static int answer(const struct parley *parley, struct error *err)
{
    const char *verb = json_text_at(parley->request, "do");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(verb, verbs[i].name) == 0)
            return verbs[i].answer(parley, err);
    return error_set(err, ENOSYS, "its millraced does not know '%s'; is it another version?", verb);
}

int node_converse(void *shepherd, struct call *call, struct error *err)
{
    AUTO(line) line = call_upgrade(call, err);
    while (line) {
        json_auto_t *request = line_receive(line, err);
        if (!request)
            return 0;
        if (answer(&(struct parley){shepherd, line, request, call_patience(call)}, err) < 0) {
            line_send_error(line, err);
            return 0;
        }
    }
    return -1;
}
