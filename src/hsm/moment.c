#include "hsm/moment.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

/* Nine digits are a time since 1973, not a number of seconds ago. */
enum { EPOCH_DIGITS = 9 };
#define LAST_SECOND (INT64_MAX / NS_PER_SECOND - 2)

static int64_t read_fraction(const char **at)
{
    if (**at != '.' && **at != ',')
        return NS_PER_SECOND - 1;
    int64_t fraction = 0;
    for (int64_t worth = NS_PER_SECOND / 10; isdigit((unsigned char)*++*at); worth /= 10)
        fraction += worth * (**at - '0');
    return fraction;
}

static int64_t join(int64_t seconds, int64_t fraction)
{
    return seconds < 0 || seconds > LAST_SECOND ? -1 : MAX(seconds * NS_PER_SECOND + fraction, 1);
}

static int64_t read_date(const char *text)
{
    struct tm parts = {.tm_isdst = -1};
    struct tm zone = {0};
    int64_t fraction = 0;
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (at && *at)
        at = strchr("Tt ", *at) ? strptime(at + 1, "%H:%M", &parts) : NULL;
    if (at && *at == ':' && (at = strptime(at, ":%S", &parts)))
        fraction = read_fraction(&at);
    bool has_zone = at && *at;
    if (has_zone)
        at = strcmp(at, " UTC") == 0 ? "" : strptime(at, " %z", &zone);
    if (!at || *at)
        return -1;
    int day = parts.tm_mday;
    int64_t seconds = has_zone ? timegm(&parts) - zone.tm_gmtoff : mktime(&parts);
    return parts.tm_mday == day ? join(seconds, fraction) : -1;
}

static int64_t read_any(const char *text, int64_t now, struct error *err)
{
    const char *number = text + (*text == '@');
    size_t digits = strspn(number, "0123456789");
    if (digits > 0 && (number > text || digits >= EPOCH_DIGITS)) {
        const char *rest = number + digits;
        int64_t fraction = read_fraction(&rest);
        return *rest ? -1 : join(strtoll(number, NULL, 10), fraction);
    }
    if (number[digits] == '-')
        return read_date(text);
    if (strcmp(text, "now") == 0)
        return now;
    size_t length = strlen(text);
    bool says_ago = length > 4 && strcmp(text + length - 4, " ago") == 0;
    AUTO_FREE char *age = text_format(err, "%.*s", (int)length - (says_ago ? 4 : 0), text);
    int64_t ms;
    if (!age || digits == length || units_parse_duration(age, &ms, err) < 0)
        return -1;
    return ms >= now / NS_PER_MS ? 1 : now - ms * NS_PER_MS;
}

int64_t moment_parse(const char *text, int64_t now, struct error *err)
{
    int64_t moment = read_any(text, now, err);
    if (moment < 0)
        return error_set(err, EINVAL,
                         "'%s' is not a time like '2026-01-31 14:05', '3h ago' or "
                         "@1769864709",
                         text);
    return moment;
}
