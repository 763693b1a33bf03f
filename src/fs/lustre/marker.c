#include "fs/lustre/marker.h"

#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define MARKER "trusted.millrace.lustre"
#define NOTHING "1 none"

enum { FORMAT = 1, MARKER_BYTES = 160 };
enum word { WORD_FORMAT, WORD_FID, WORD_ARCHIVE, WORD_VERSION, WORD_CHECKSUM, WORD_SIZE, WORDS };

static bool take_digits(const char *word, char digits[FS_DIGITS + 1])
{
    if (strspn(word, "0123456789abcdef") != FS_DIGITS || word[FS_DIGITS])
        return false;
    memcpy(digits, word, FS_DIGITS + 1);
    return true;
}

static bool parse(char *text, struct fs_id *fid, struct fs_marker *marker)
{
    const char *words[WORDS];
    int64_t format, id;
    for (int i = 0; i < WORDS; i++)
        if (!(words[i] = strsep(&text, " ")))
            return false;
    *marker = (struct fs_marker){0};
    if (text || !text_to_number(words[WORD_FORMAT], FORMAT, &format) || format != FORMAT ||
        !text_to_number(words[WORD_ARCHIVE], UINT32_MAX, &id) ||
        !text_to_number(words[WORD_SIZE], INT64_MAX, &marker->size))
        return false;
    marker->archive_id = (uint32_t)id;
    return lustre_fid_parse(words[WORD_FID], fid) &&
           take_digits(words[WORD_VERSION], marker->version) &&
           take_digits(words[WORD_CHECKSUM], marker->checksum);
}

int lustre_marker_read(int fd, struct fs_id fid, struct fs_marker *marker, struct error *err)
{
    char text[MARKER_BYTES + 1] = {0};
    struct fs_id owner;
    ssize_t length = fgetxattr(fd, MARKER, text, MARKER_BYTES);
    if (length < 0 && errno == EBADF)
        length = getxattr(path_of_fd(fd).text, MARKER, text, MARKER_BYTES);
    if (length < 0 && errno != ERANGE)
        return errno == ENODATA || errno == EPERM ? 0 : error_sys(err, "cannot read its marker");
    if (strcmp(text, NOTHING) == 0)
        return 0;
    if (!parse(text, &owner, marker))
        return error_set(err, EPROTO, "its " MARKER " is damaged, or from a later millrace");
    return fs_id_equal(owner, fid);
}

int lustre_marker_write(int fd, struct fs_id fid, const struct fs_marker *marker, struct error *err)
{
    char text[MARKER_BYTES] = NOTHING;
    if (marker)
        snprintf(text, sizeof(text), "%d %s %" PRIu32 " %s %s %" PRId64, FORMAT,
                 lustre_fid_show(fid).text, marker->archive_id, marker->version, marker->checksum,
                 marker->size);
    return io_set_attribute(fd, MARKER, text, strlen(text)) < 0
               ? error_sys(err, "cannot write its marker")
               : 0;
}

int lustre_marker_remove(int fd, struct error *err)
{
    return io_set_attribute(fd, MARKER, NULL, 0) < 0 && errno != ENODATA
               ? error_sys(err, "cannot remove its marker")
               : 0;
}

int lustre_find_released(int dir, const char *name, struct fs_marker *marker, struct error *err)
{
    struct lustre_state state;
    struct stat file;
    struct fs_id fid;
    AUTO_FD int fd = lustre_open_idle(dir, name);
    if (fd < 0)
        return errno == EACCES ? 0 : error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (!(state.flags & LUSTRE_RELEASED))
        return 0;
    if (lustre_fid_at(fd, "", &fid) < 0)
        return error_sys(err, "cannot get its FID");
    int is_marked = lustre_marker_read(fd, fid, marker, err);
    if (is_marked < 0 || (is_marked && marker->archive_id == state.archive_id))
        return is_marked;
    if (fstat(fd, &file) < 0)
        return error_sys(err, "cannot examine it");
    *marker = (struct fs_marker){state.archive_id, .size = file.st_size};
    return 1;
}
