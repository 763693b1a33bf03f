#include "base/host.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct host host_own(void)
{
    struct host host = {""};
    gethostname(host.name, sizeof(host.name) - 1);
    return host;
}

struct host host_short(void)
{
    return host_shorten(host_own().name);
}

struct host host_shorten(const char *name)
{
    struct host host;
    snprintf(host.name, sizeof(host.name), "%.*s", (int)strcspn(name, "."), name);
    return host;
}
