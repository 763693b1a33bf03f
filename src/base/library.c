#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/pool.h"

static int bind_all(const struct library *library, struct error *err)
{
    void *loaded = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    for (const struct library_symbol *at = library->symbols; at->name; at++) {
        void *function = loaded ? dlsym(loaded, at->name) : NULL;
        if (!function && !(loaded && at->is_optional))
            return error_set(err, ENOSYS, "%s: %s", library->need, dlerror());
        memcpy((char *)library->table + at->offset, &function, sizeof(function));
    }
    return 0;
}

const void *library_load(struct library *library, struct error *err)
{
    HOLD(&library->lock);
    if (!library->was_tried && bind_all(library, &library->failure) == 0)
        library->failure.code = 0;
    library->was_tried = library->failure.code == 0 || !library->is_required;
    if (library->failure.code == 0)
        return library->table;
    *err = library->failure;
    return NULL;
}
