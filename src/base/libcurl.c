#include "base/libcurl.h"

#include "base/library.h"

/* These are set once. */
static struct libcurl functions;
static CURLcode started;

const struct libcurl *const libcurl = &functions;

static void start(void)
{
    started = libcurl->global_init(CURL_GLOBAL_DEFAULT);
}

int libcurl_load(struct error *err)
{
#define SYMBOL(name) {"curl_" #name, .offset = offsetof(struct libcurl, name)},
    static const struct library_symbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL){0}};
    static struct library library = {"libcurl.so.4", "HTTP needs libcurl", symbols,
                                     .table = &functions, .is_required = true};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!library_load(&library, err))
        return -1;
    pthread_once(&once, start);
    return started == CURLE_OK ? 0 : error_set(err, EIO, "cannot start libcurl");
}
