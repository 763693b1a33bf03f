/* libcurl, which is loaded on first use. It brings about thirty other libraries, and loading them
 * takes longer than most commands do. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X)                                                                     \
    X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_reset) X(easy_setopt)    \
    X(easy_strerror) X(global_init) X(multi_add_handle) X(multi_cleanup) X(multi_info_read)      \
    X(multi_init) X(multi_perform) X(multi_poll) X(multi_remove_handle) X(slist_append)          \
    X(slist_free_all)
/* clang-format on */

/* Each member is the function whose name is "curl_" and its own. */
struct libcurl {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* Any thread may call it, any number of times. */
int libcurl_load(struct error *err);
/* Only for use after that has succeeded. */
extern const struct libcurl *const libcurl;
