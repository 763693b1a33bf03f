#include "lab/backend.h"

#include <string.h>

static const struct backend *const backends[] = {
    &qemu_backend,
    &namespace_backend,
};

const struct backend *backend_find(const char *name, struct error *err)
{
    AUTO_BUFFER known = {0};
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (strcasecmp(name, backends[i]->name) == 0)
            return backends[i];
        buffer_printf(&known, "%s%s", i ? " or " : "", backends[i]->name);
    }
    error_fill(err, EINVAL, "'%s' is not a back end; use %s", name, buffer_text(&known));
    return NULL;
}
