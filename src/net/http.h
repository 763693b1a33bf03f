/* What every user of libcurl shares. */
#pragma once

#include "base/libcurl.h"

/* The HTTP status of the handle's latest answer, or 0 if none has come. */
static inline int http_status_of(CURL *curl)
{
    long status = 0;
    libcurl->easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}
