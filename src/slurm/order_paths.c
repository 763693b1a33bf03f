#include "slurm/order_paths.h"

#include <string.h>

bool order_path_is(const json_t *path, enum stage_mode mode)
{
    static const char *const names[] = STAGE_MODE_NAMES;
    return strcmp(json_text_at(path, "mode"), names[mode]) == 0;
}

bool order_path_is_local(const json_t *path)
{
    return strcmp(json_text_at(path, "placement"), "local") == 0;
}

bool order_has_output(const json_t *order)
{
    const json_t *paths = json_object_get(order, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (!order_path_is(json_array_get(paths, i), STAGE_RO))
            return true;
    return false;
}

bool order_has_flag(const json_t *order, const char *flag)
{
    const json_t *paths = json_object_get(order, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (json_is_true(json_object_get(json_array_get(paths, i), flag)))
            return true;
    return false;
}

bool order_has_read_only_copy(const json_t *report)
{
    const json_t *paths = json_object_get(report, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (order_path_is(path, STAGE_RO) && order_path_is_local(path))
            return true;
    }
    return false;
}
