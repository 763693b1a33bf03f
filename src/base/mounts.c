#include "base/mounts.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

bool mounts_type_is(int fd, const char *type)
{
    AUTO_BUFFER mounts = {0};
    struct error ignored;
    struct stat file;
    if (fstat(fd, &file) < 0 ||
        file_read(AT_FDCWD, "/proc/self/mountinfo", LIMIT_MESSAGE_BYTES, &mounts, &ignored) < 0)
        return false;
    AUTO_FREE char *device =
        text_format(&ignored, " %u:%u /", major(file.st_dev), minor(file.st_dev));
    /* Blanks in paths are escaped, so these are the third field and the one before the type. */
    const char *line = device ? strstr(buffer_text(&mounts), device) : NULL;
    const char *found = line ? strstr(line, " - ") : NULL;
    return found && text_starts_with(found + 3, type) && found[3 + strlen(type)] == ' ';
}

char *mounts_point_of(const char *path, struct error *err)
{
    struct stat own;
    struct stat above;
    AUTO_FREE char *parent = path_parent(path, err);
    if (!parent)
        return NULL;
    if (stat(path, &own) < 0 || stat(parent, &above) < 0) {
        error_sys(err, "cannot examine %s", path);
        return NULL;
    }
    if (own.st_dev != above.st_dev || strcmp(path, parent) == 0)
        return text_format(err, "%s", path);
    return mounts_point_of(parent, err);
}
