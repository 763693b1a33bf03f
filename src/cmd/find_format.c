/* find's -printf and -ls. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/find.h"

static const char *const extras[] = {"{state}",  "{id}",   "{archive}", "{fid}",
                                     "{projid}", "{osts}", "{pool}"};
enum extra { EXTRA_STATE, EXTRA_ID, EXTRA_ARCHIVE, EXTRA_FID, EXTRA_PROJECT, EXTRA_OSTS };

struct directive {
    bool is_left, has_zeroes, is_alternate;
    char sign; /* '+', ' ' or 0 */
    int width;
    int precision; /* -1: none */
    char letter;   /* '{' for one of the extras */
    int detail;    /* which extra, or the letter after A, C or T */
};

static int read_width(const char **at)
{
    int width = 0;
    for (; isdigit((unsigned char)**at); ++*at)
        width = MIN(10 * width + **at - '0', LIMIT_FIND_WIDTH + 1);
    return width;
}

/* Reads what follows a '%'. Returns what comes next, or NULL if it is no directive. */
static const char *read_directive(const char *at, struct directive *directive)
{
    *directive = (struct directive){.precision = -1};
    for (; *at && strchr("-+ #0", *at); at++) {
        directive->is_left = directive->is_left || *at == '-';
        directive->has_zeroes = directive->has_zeroes || *at == '0';
        directive->is_alternate = directive->is_alternate || *at == '#';
        if (*at == '+' || (*at == ' ' && !directive->sign))
            directive->sign = *at;
    }
    directive->width = read_width(&at);
    if (*at == '.') {
        at++;
        directive->precision = read_width(&at);
    }
    directive->letter = *at;
    for (; directive->detail < (int)COUNT_OF(extras); directive->detail++)
        if (text_starts_with(at, extras[directive->detail]))
            return at + strlen(extras[directive->detail]);
    if (*at && strchr("ACT", *at)) {
        directive->detail = (unsigned char)at[1];
        return at[1] && strchr("@+aAbBcCdDeFgGhHIjklmMnprRsStTuUVwWxXyYzZ", at[1]) ? at + 2 : NULL;
    }
    return *at && strchr("%abcdfgGhHiklmMnpPsStuUy", *at) ? at + 1 : NULL;
}

int find_check_format(const char *format, struct error *err)
{
    for (const char *at = format; *at;) {
        struct directive directive = {0};
        const char *next = *at == '%' ? read_directive(at + 1, &directive)
                                      : at + 1 + (*at == '\\' && at[1] == '\\');
        if (!next)
            return error_set(err, EINVAL, "there is no directive at '%s'; see millrace-find(1)",
                             at);
        if (MAX(directive.width, directive.precision) > LIMIT_FIND_WIDTH)
            return error_set(err, EINVAL, "a field is wider than %d", LIMIT_FIND_WIDTH);
        at = next;
    }
    return 0;
}

static void add_number(struct buffer *out, uint64_t number)
{
    char text[24];
    buffer_add(out, text, (size_t)snprintf(text, sizeof(text), "%" PRIu64, number));
}

/* `format` is for strftime(), but a '~' stands for the fraction of the second. */
static void add_time(struct buffer *out, struct timespec time, const char *format)
{
    struct tm parts;
    char text[256];
    size_t length = 0;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (format && localtime_r(&time.tv_sec, &parts))
        length = strftime(text, sizeof(text), format, &parts);
#pragma GCC diagnostic pop
    if (length == 0)
        snprintf(text, sizeof(text), "%lld~", (long long)time.tv_sec);
    size_t before = strcspn(text, "~");
    buffer_add(out, text, before);
    if (text[before])
        buffer_printf(out, ".%09ld0%s", time.tv_nsec, text + before + 1);
}

static void add_time_directive(struct buffer *out, const struct directive *directive,
                               const struct entry *entry)
{
    int clock = tolower(directive->letter);
    int part = directive->detail;
    char format[] = {'%', (char)part, part == 'S' || part == 'T' || part == 'X' ? '~' : '\0', '\0'};
    add_time(out,
             clock == 'a'   ? entry->atime
             : clock == 'c' ? entry->ctime
                            : entry->mtime,
             clock == directive->letter ? "%a %b %e %T~ %Y"
             : part == '+'              ? "%Y-%m-%d+%T~"
             : part == '@'              ? NULL
                                        : format);
}

static void add_rights(struct buffer *out, uint64_t mode)
{
    char text[] = "-rwxrwxrwx";
    if (!S_ISREG(mode))
        text[0] = managed_type_letter(mode);
    for (int i = 0; i < 9; i++)
        if (!(mode & 0400U >> i))
            text[1 + i] = '-';
    for (int i = 0; i < 3; i++)
        if (mode & 04000U >> i)
            text[3 + 3 * i] = (text[3 + 3 * i] == 'x' ? "sst" : "SST")[i];
    buffer_add_text(out, text);
}

/* %d, %m and %S are numbers to GNU find, and so heed signs and zeroes. All else is text. */
static void add_numeric(struct buffer *out, const struct directive *directive,
                        const struct catalog_item *item)
{
    const struct entry *entry = &item->entry;
    bool pads = directive->has_zeroes && !directive->is_left && directive->precision < 0;
    buffer_add(out, &directive->sign, directive->sign && directive->letter != 'm');
    int digits = pads ? MAX(directive->width - (int)out->length, 1) : directive->precision;
    if (directive->letter == 'd')
        buffer_printf(out, "%.*d", digits, item->depth);
    else if (directive->letter == 'm')
        buffer_printf(out, directive->is_alternate ? "%#.*o" : "%.*o", digits,
                      (unsigned)entry->mode & 07777);
    else if (entry->size == 0)
        buffer_add_text(out, entry->blocks == 0 ? "1" : "inf");
    else
        buffer_printf(out, "%.*g", directive->precision,
                      512 * (double)entry->blocks / (double)entry->size);
}

/* Where the last name in `path` starts, and where it ends but for any slashes. */
static size_t last_name(const char *path, size_t *end)
{
    size_t start = strlen(path);
    while (start > 1 && path[start - 1] == '/')
        start--;
    for (*end = start; start > 0 && path[start - 1] != '/';)
        start--;
    return start;
}

static bool add_name(struct buffer *out, char letter, const struct find_subject *subject)
{
    const char *whole = letter == 'p'   ? subject->path
                        : letter == 'P' ? subject->below
                        : letter == 'H' ? subject->start
                        : letter == 'l' ? subject->item->entry.target
                                        : NULL;
    if (whole) {
        buffer_add_text(out, whole);
    } else if (letter == 'f' || letter == 'h') {
        size_t end;
        size_t start = last_name(subject->path, &end);
        if (letter == 'h')
            buffer_add(out, subject->path, start > 0 ? start - 1 : 0);
        else
            buffer_printf(out, "%.*s", (int)(end - start + 1), subject->path + MIN(start, end - 1));
    }
    return whole || letter == 'f' || letter == 'h';
}

static void add_extra(struct buffer *out, int extra, const struct catalog_item *item)
{
    struct traits traits;
    bool has_traits = traits_parse(item->traits, &traits);
    if (extra == EXTRA_STATE)
        buffer_add_text(out, catalog_state_names[item->hsm.state]);
    else if (extra == EXTRA_ID)
        buffer_add_text(out, fs_id_show(item->id).text);
    else if (extra == EXTRA_ARCHIVE)
        add_number(out, item->hsm.archive_id);
    else if (extra == EXTRA_FID)
        buffer_add_text(out, *item->entry.path ? lustre_fid_show(item->id).text : "");
    else if (extra == EXTRA_OSTS)
        buffer_add(out, traits.osts, strcspn(traits.osts, ";"));
    else if (extra == EXTRA_PROJECT && has_traits)
        add_number(out, traits.project);
    else
        buffer_add_text(out, traits.pools);
}

static void add_value(struct find_run *run, struct buffer *out, const struct directive *directive,
                      const struct catalog_item *item)
{
    static const char counts[] = "bGiknsU";
    const struct entry *entry = &item->entry;
    const uint64_t numbers[] = {entry->blocks, entry->gid,  entry->ino, (entry->blocks + 1) / 2,
                                entry->nlink,  entry->size, entry->uid};
    char letter = directive->letter;
    if (strchr(counts, letter))
        add_number(out, numbers[strchr(counts, letter) - counts]);
    else if (strchr("actACT", letter))
        add_time_directive(out, directive, entry);
    else if (letter == 'u' || letter == 'g')
        buffer_add_text(out, account_name(&run->accounts, letter == 'g',
                                          letter == 'g' ? entry->gid : entry->uid)
                                 .text);
    else if (letter == 'M')
        add_rights(out, entry->mode);
    else if (letter == 'y')
        buffer_add(out, &(char){managed_type_letter(entry->mode)}, 1);
    else if (letter == '%')
        buffer_add_text(out, "%");
    else
        add_extra(out, directive->detail, item);
}

static void add_directive(struct find_run *run, const struct directive *directive,
                          const struct find_subject *subject)
{
    AUTO_BUFFER value = {0};
    if (strchr("dmS", directive->letter)) {
        add_numeric(&value, directive, subject->item);
    } else {
        if (!add_name(&value, directive->letter, subject))
            add_value(run, &value, directive, subject->item);
        if (directive->precision >= 0)
            buffer_truncate(&value, (size_t)directive->precision);
    }
    int gap = directive->width - (int)value.length;
    if (gap > 0 && !directive->is_left)
        buffer_printf(&run->line, "%*s", gap, "");
    (run->is_terminal ? text_escape : buffer_add_text)(&run->line, buffer_text(&value));
    if (gap > 0 && directive->is_left)
        buffer_printf(&run->line, "%*s", gap, "");
    run->line.failed = run->line.failed || value.failed;
}

/* Takes what follows a backslash, and returns what comes next. */
static const char *add_escape(struct buffer *out, const char *at)
{
    static const char letters[] = "abfnrtv\\";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    size_t digits = MIN(strspn(at, "01234567"), 3);
    unsigned char byte = letter ? (unsigned char)"\a\b\f\n\r\t\v\\"[letter - letters] : 0;
    for (size_t i = 0; i < digits; i++)
        byte = (unsigned char)(8 * byte + at[i] - '0');
    buffer_add(out, letter || digits ? (const void *)&byte : "\\", 1);
    return at + (letter ? 1 : digits);
}

void find_format(struct find_run *run, const char *format, const struct find_subject *subject)
{
    while (format && *format && !text_starts_with(format, "\\c")) {
        struct directive directive;
        if (*format == '\\')
            format = add_escape(&run->line, format + 1);
        else if (*format != '%')
            buffer_add(&run->line, format++, 1);
        else if ((format = read_directive(format + 1, &directive)))
            add_directive(run, &directive, subject);
    }
}

static void add_ls_name(struct buffer *out, const char *name)
{
    static const char special[] = "\\\n\b\r\t\f \"";
    for (; *name; name++) {
        const char *found = strchr(special, *name);
        if (found)
            buffer_printf(out, "\\%c", "\\nbrtf \""[found - special]);
        else if (*name > ' ' && *name < 0x7f)
            buffer_add(out, name, 1);
        else
            buffer_printf(out, "\\%03o", (unsigned char)*name);
    }
}

void find_format_ls(struct find_run *run, const struct find_subject *subject)
{
    const struct entry *entry = &subject->item->entry;
    time_t now = time(NULL);
    bool is_recent = entry->mtime.tv_sec >= now - 180 * 86400 && entry->mtime.tv_sec <= now + 3600;
    find_format(run, "%9i %6k %M %3n %-8u %-8g ", subject);
    if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
        buffer_printf(&run->line, "%3u, %3u ", major(entry->rdev), minor(entry->rdev));
    else
        find_format(run, "%8s ", subject);
    add_time(&run->line, entry->mtime, is_recent ? "%b %e %H:%M " : "%b %e  %Y ");
    add_ls_name(&run->line, subject->path);
    buffer_add_text(&run->line, S_ISLNK(entry->mode) ? " -> " : "");
    add_ls_name(&run->line, entry->target);
    buffer_add_text(&run->line, "\n");
}
