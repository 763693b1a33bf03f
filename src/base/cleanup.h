/* The one way to release resources: a variable that cleans up when it leaves its scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void cleanup_memory(void *slot)
{
    free(*(void **)slot);
}

/* Closes *fd if it is open, and leaves errno alone. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#define AUTO_FREE __attribute__((cleanup(cleanup_memory)))
#define AUTO_FD __attribute__((cleanup(close_fd)))

/* Makes AUTO(name) declare a `struct name *` that is passed to `destroy` unless it is NULL. */
#define DEFINE_AUTO(name, destroy)                        \
    static inline void cleanup_##name(struct name **slot) \
    {                                                     \
        if (*slot)                                        \
            destroy(*slot);                               \
    }
#define AUTO(name) __attribute__((cleanup(cleanup_##name))) struct name *

/* These move a resource out of its variable, to return it or hand it on. */
#define TAKE(pointer)                           \
    __extension__({                             \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
