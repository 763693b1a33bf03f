#include "lab/backend.h"

#include <string.h>

#include "base/text.h"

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

/* A guest's first two are its root and its kernel's modules. */
char *backend_disk_path(size_t index, struct error *err)
{
    return text_format(err, "/dev/vd%c", (int)('c' + index));
}

void backend_add_hosts(struct buffer *out, const struct spec *spec)
{
    buffer_add_text(out, "127.0.0.1 localhost\n");
    for (size_t i = 0; i < spec->node_count; i++)
        buffer_printf(out, "%s %s\n", spec->nodes[i].address, spec->nodes[i].name);
}
