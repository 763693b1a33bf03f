#include "base/path.h"

#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

char *path_join(const char *dir, const char *name, struct error *err)
{
    bool needs_slash = *dir && *name && dir[strlen(dir) - 1] != '/';
    return text_format(err, "%s%s%s", dir, needs_slash ? "/" : "", name);
}

char *path_parent(const char *path, struct error *err)
{
    int length = (int)(path_name(path) - path);
    return text_format(err, "%.*s", length > 1 ? length - 1 : length, path);
}

static void add_parts(struct buffer *out, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length > 1 || (length == 1 && *path != '.'))
            buffer_printf(out, "/%.*s", (int)length, path);
        path += length + (path[length] == '/');
    }
}

char *path_absolute(const char *base, const char *path, struct error *err)
{
    struct buffer out = {0};
    if (*path != '/')
        add_parts(&out, base);
    add_parts(&out, path);
    if (out.length == 0)
        buffer_add_text(&out, "/");
    return buffer_take(&out, err);
}

char *path_from_here(const char *path, struct error *err)
{
    AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !here) {
        error_sys(err, "cannot find the current directory");
        return NULL;
    }
    return path_absolute(here ? here : "/", path, err);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *dir, const char *path)
{
    size_t length = strlen(dir);
    if (strncmp(dir, path, length) != 0)
        return NULL;
    if (length == 0 || dir[length - 1] == '/' || path[length] == '\0')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

int path_depth(const char *path)
{
    int depth = *path != '\0';
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

bool path_is_plain(const char *path)
{
    if (!*path)
        return true;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

size_t path_base_length(const char *pattern)
{
    const char *slash = memrchr(pattern, '/', strcspn(pattern, "*"));
    return slash ? (size_t)(slash - pattern) + 1 : 0;
}

char *path_without_pattern(const char *path, struct error *err)
{
    struct stat found;
    bool is_pattern = strchr(path, '*') && lstat(path, &found) < 0;
    return text_format(err, "%.*s", (int)(is_pattern ? path_base_length(path) : strlen(path)),
                       path);
}

struct fd_path path_of_fd(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}
