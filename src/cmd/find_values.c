/* The arguments of find's tests. */
#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "cmd/find.h"

#define ENDLESS ((find_number)1 << 120)

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

/* A whole number of units, where a part of a unit counts as one. Returns what follows it. */
static const char *read_units(const char *text, find_number unit, struct find_node *node)
{
    char *end;
    errno = 0;
    find_number count = strtoull(skip_sign(text), &end, 10);
    if (errno != 0 || !isdigit((unsigned char)*skip_sign(text)))
        return NULL;
    node->least = *text == '+'   ? count * unit + 1
                  : *text == '-' ? -ENDLESS
                                 : (count - 1) * unit + 1;
    node->most = *text == '+' ? ENDLESS : *text == '-' ? (count - 1) * unit : count * unit;
    return end;
}

int find_read_count(const char *text, struct find_node *node, struct error *err)
{
    const char *end = read_units(text, 1, node);
    return end && !*end ? 0 : error_set(err, EINVAL, "'%s' is not N, +N or -N", text);
}

int find_read_size(const char *text, struct find_node *node, struct error *err)
{
    static const char letters[] = "bcwkMG";
    static const int units[] = {512, 1, 2, 1 << 10, 1 << 20, 1 << 30};
    const char *letter = *text ? strchr(letters, text[strlen(text) - 1]) : NULL;
    const char *end = read_units(text, units[letter ? letter - letters : 0], node);
    if (end && strlen(end) == (letter != NULL))
        return 0;
    return error_set(err, EINVAL, "'%s' is not a size; write it like 100c, +10k, -5M or 2G", text);
}

int find_read_age(const char *text, find_number origin, int unit, struct find_node *node,
                  struct error *err)
{
    const char *digits = skip_sign(text);
    char *end;
    double count = strtod(digits, &end);
    if (end == digits || digits[strspn(digits, "0123456789.")] || *end || count > 1e15)
        return error_set(err, EINVAL, "'%s' is not N, +N or -N", text);
    find_number span = (find_number)unit * NS_PER_SECOND;
    find_number edge = origin - (find_number)((long double)count * (long double)span);
    /* Minutes are rounded up, and days down. */
    if (unit > 60)
        edge -= *text == '-' ? NS_PER_SECOND : span;
    node->least = *text == '+' ? -ENDLESS : edge + 1;
    node->most = *text == '+' ? edge - 1 : *text == '-' ? ENDLESS : edge + span;
    return 0;
}

/* Reads what may follow the seconds: a fraction, and for a date, a zone. */
static bool read_tail(const char *text, struct tm *zone, bool *has_zone, int64_t *ns)
{
    *ns = 0;
    if (*text == '.')
        for (int64_t worth = NS_PER_SECOND / 10; isdigit((unsigned char)*++text); worth /= 10)
            *ns += (*text - '0') * worth;
    text += strspn(text, " ");
    *has_zone = *text;
    if (!*text || (zone && strcasecmp(text, "UTC") == 0))
        return true;
    const char *end = zone ? strptime(text, "%z", zone) : NULL;
    return end && !*end;
}

static bool read_date(const char *text, const char *format, find_number *moment)
{
    struct tm parts = {.tm_isdst = -1};
    struct tm zone = {0};
    bool has_zone;
    int64_t ns;
    const char *end = strptime(text, format, &parts);
    if (!end || !read_tail(end, &zone, &has_zone, &ns))
        return false;
    int day = parts.tm_mday;
    time_t seconds = has_zone ? timegm(&parts) - zone.tm_gmtoff : mktime(&parts);
    *moment = (find_number)seconds * NS_PER_SECOND + ns;
    return parts.tm_mday == day;
}

int find_read_moment(const char *text, find_number *moment, struct error *err)
{
    static const char *const formats[] = {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S",
                                          "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d"};
    if (*text == '@') {
        char *end;
        bool has_zone;
        int64_t ns;
        find_number seconds = strtoll(text + 1, &end, 10);
        if (end > text + 1 && read_tail(end, NULL, &has_zone, &ns)) {
            *moment = seconds * NS_PER_SECOND + (text[1] == '-' ? -ns : ns);
            return 0;
        }
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (read_date(text, formats[i], moment))
            return 0;
    return error_set(err, EINVAL,
                     "'%s' is not a time; write it like 2030-01-31, '2030-01-31 14:00' or @SECONDS",
                     text);
}

static int read_type(const char *word, struct error *err)
{
    for (int type = 0; type < 16; type++)
        if (*word != 'U' && *word == managed_type_letter((uint64_t)type << 12) && !word[1])
            return type;
    return error_set(err, EINVAL, "'%s' is not f, d, l, p, s, c or b", word);
}

int find_read_set(const char *text, struct find_node *node, struct error *err)
{
    AUTO_FREE char *copy = strdup(text);
    if (!copy)
        return error_memory(err);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, ",");
        int member = node->field == FIND_TYPE ? read_type(word, err)
                                              : cli_choice(word, catalog_state_names, err);
        if (member < 0)
            return -1;
        node->bits |= 1U << member;
    }
    return 0;
}

/* The bits that letters after an operator stand for, given the mode so far. */
static unsigned read_rights(const char **at, unsigned mode, bool is_directory)
{
    static const char classes[] = "ogu";
    static const char letters[] = "rwxstX";
    const unsigned bits[] = {0444,  0222,  0111,
                             06000, 01000, is_directory || mode & 0111 ? 0111 : 0};
    const char *found;
    if (**at && (found = strchr(classes, **at))) {
        ++*at;
        return (mode >> 3 * (found - classes) & 7) * 0111;
    }
    unsigned rights = 0;
    for (; **at && (found = strchr(letters, **at)); ++*at)
        rights |= bits[found - letters];
    return rights;
}

/* What chmod would make of mode 0, with no umask. */
static bool read_symbolic(const char *at, bool is_directory, unsigned *mode)
{
    static const char classes[] = "ugoa";
    static const unsigned masks[] = {04700, 02070, 01007, 07777};
    *mode = 0;
    do {
        unsigned who = 0;
        for (const char *found; *at && (found = strchr(classes, *at)); at++)
            who |= masks[found - classes];
        who = who ? who : 07777;
        if (!*at || !strchr("+-=", *at))
            return false;
        while (*at && strchr("+-=", *at)) {
            char operation = *at++;
            unsigned rights = read_rights(&at, *mode, is_directory) & who;
            if (operation == '=')
                *mode &= ~(who & (is_directory ? 01777 : 07777));
            *mode = operation == '-' ? *mode & ~rights : *mode | rights;
        }
    } while (*at++ == ',');
    return !at[-1];
}

int find_read_perm(const char *text, struct find_node *node, struct error *err)
{
    const char *mode = text + (*text == '-' || *text == '/');
    if (*mode && !mode[strspn(mode, "01234567")] && strtoul(mode, NULL, 8) <= 07777) {
        node->bits = node->directory_bits = (unsigned)strtoul(mode, NULL, 8);
        return 0;
    }
    if (read_symbolic(mode, false, &node->bits) && read_symbolic(mode, true, &node->directory_bits))
        return 0;
    return error_set(err, EINVAL, "'%s' is not a mode; write it like 644, -u+x or /022", text);
}

int find_read_regex(const char *text, reg_syntax_t syntax, struct find_node *node,
                    struct error *err)
{
    if (!(node->regex = calloc(1, sizeof(*node->regex))))
        return error_memory(err);
    re_set_syntax(syntax);
    const char *complaint = re_compile_pattern(text, strlen(text), node->regex);
    return complaint ? error_set(err, EINVAL, "'%s': %s", text, complaint) : 0;
}

find_number find_value(const struct catalog_item *item, enum find_field field)
{
    const struct entry *entry = &item->entry;
    if (field <= FIND_MTIME) {
        const struct timespec *time = field == FIND_ATIME   ? &entry->atime
                                      : field == FIND_CTIME ? &entry->ctime
                                                            : &entry->mtime;
        return (find_number)time->tv_sec * NS_PER_SECOND + time->tv_nsec;
    }
    const uint64_t values[FIND_TARGET + 1] = {
        [FIND_UID] = entry->uid,       [FIND_GID] = entry->gid,
        [FIND_SIZE] = entry->size,     [FIND_LINKS] = entry->nlink,
        [FIND_INODE] = entry->ino,     [FIND_TYPE] = entry->mode >> 12 & 15,
        [FIND_STATE] = item->hsm.state};
    return values[field];
}
