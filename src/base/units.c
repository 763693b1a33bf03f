#include "base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct unit {
    const char *spellings; /* each between spaces */
    double factor;
};

static const struct unit size_units[] = {
    {"  b byte bytes ", 1}, {" k kb kib ", 0x1p10}, {" m mb mib ", 0x1p20}, {" g gb gib ", 0x1p30},
    {" t tb tib ", 0x1p40}, {" p pb pib ", 0x1p50}, {" e eb eib ", 0x1p60}, {NULL, 0},
};

static const struct unit duration_units[] = {
    {" ms ", 1},
    {"  s sec secs second seconds ", 1e3},
    {" m min mins minute minutes ", 60e3},
    {" h hr hrs hour hours ", 3600e3},
    {" d day days ", 86400e3},
    {" w week weeks ", 604800e3},
    {" y year years ", 365 * 86400e3},
    {NULL, 0},
};

static const double LARGEST = 0x1p62;

/* strtod would also take signs, exponents, hexadecimal and the locale's comma. */
static bool read_number(const char **text, double *number)
{
    const char *at = *text;
    if (!isdigit((unsigned char)*at))
        return false;
    for (*number = 0; isdigit((unsigned char)*at); at++)
        *number = *number * 10 + (*at - '0');
    if (*at == '.' && isdigit((unsigned char)at[1])) {
        double scale = 1;
        for (at++; isdigit((unsigned char)*at); at++) {
            scale /= 10;
            *number += (*at - '0') * scale;
        }
    }
    *text = at;
    return true;
}

static bool read_quantity(const char **text, const struct unit *units, double *value)
{
    char word[16] = " ";
    size_t length = 1;
    if (!read_number(text, value))
        return false;
    *text += strspn(*text, " \t");
    while (isalpha((unsigned char)**text) && length < sizeof(word) - 2)
        word[length++] = (char)tolower((unsigned char)*(*text)++);
    word[length] = ' ';
    *text += strspn(*text, " \t");
    for (; units->spellings; units++) {
        if (strstr(units->spellings, word)) {
            *value *= units->factor;
            return true;
        }
    }
    return false;
}

int units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
    const char *at = text;
    double value;
    if (!read_quantity(&at, size_units, &value) || (*at && strcasecmp(at, "/s") != 0))
        return error_set(err, EINVAL, "'%s' is not a size; write it like 500M or 1.5T", text);
    if (value > LARGEST)
        return error_set(err, ERANGE, "'%s' is too large", text);
    *bytes = (int64_t)(value + 0.5);
    return 0;
}

int units_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    const char *at = text;
    double total = 0;
    do {
        double value;
        bool is_first = at == text;
        /* The 30 in "1h30" could be minutes or seconds. */
        if (!read_quantity(&at, duration_units, &value) ||
            ((!is_first || *at) && isdigit((unsigned char)text[strlen(text) - 1])))
            return error_set(err, EINVAL, "'%s' is not a duration; write it like 30s, 10m or 1h30m",
                             text);
        total += value;
    } while (*at);
    if (total > 100 * 365 * 86400e3)
        return error_set(err, ERANGE, "'%s' is more than a hundred years", text);
    *ms = (int64_t)(total + 0.5);
    return 0;
}

struct shown units_size(int64_t bytes)
{
    struct shown shown;
    double value = (double)bytes;
    int step = 0;
    for (; value >= 1024; step++)
        value /= 1024;
    if (step == 0)
        snprintf(shown.text, sizeof(shown.text), "%d B", (int)bytes);
    else
        snprintf(shown.text, sizeof(shown.text), "%.1f %ciB", value, "KMGTPE"[step - 1]);
    return shown;
}

struct shown units_duration(int64_t ms)
{
    struct shown shown;
    long long seconds = ms / 1000;
    if (seconds < 60)
        snprintf(shown.text, sizeof(shown.text), "%.3gs", (double)ms / 1000);
    else if (seconds < 3600)
        snprintf(shown.text, sizeof(shown.text), "%lldm%02llds", seconds / 60, seconds % 60);
    else
        snprintf(shown.text, sizeof(shown.text), "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
    return shown;
}

struct shown units_moment(int64_t ms)
{
    struct shown shown = {"-"};
    time_t seconds = ms / 1000;
    struct tm parts;
    if (ms > 0 && localtime_r(&seconds, &parts))
        strftime(shown.text, sizeof(shown.text), "%Y-%m-%d %H:%M:%S", &parts);
    return shown;
}
