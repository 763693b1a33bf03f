#include "queue/herald.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "queue/contact.h"

enum { QUIET_MS = 250, RETRY_MS = 2000 };

struct sight {
    int64_t number; /* 0: no reader is held */
    int64_t since_ms;
    struct stat file;
    char path[LIMIT_PATH_BYTES + 1];
    char config[LIMIT_PATH_BYTES + 1];
};

struct herald {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t count;
    struct sight sight;
};

struct call {
    struct herald *herald;
    struct sight sight;
};

static bool is_still_held(const void *context)
{
    const struct call *call = context;
    HOLD(&call->herald->lock);
    return call->herald->sight.number == call->sight.number;
}

static void await_reader(struct call *call)
{
    struct herald *herald = call->herald;
    HOLD(&herald->lock);
    while (herald->sight.number == 0)
        pthread_cond_wait(&herald->changed, &herald->lock);
    call->sight = herald->sight;
}

/* The manager shows it for as long as the call lasts. */
static void announce(const struct call *call)
{
    const struct sight *sight = &call->sight;
    struct error ignored;
    AUTO(config) config = config_load(sight->config, &ignored);
    json_auto_t *body =
        json_pack("{sosIsIsI}", "path", json_bytes(sight->path), "uid",
                  (json_int_t)sight->file.st_uid, "size", (json_int_t)sight->file.st_size,
                  "waited_ms", (json_int_t)(clock_steady_ms() - sight->since_ms));
    if (config && body && contact_is_possible(config))
        json_decref(contact_manager(config,
                                    &(struct client_request){"POST", "/v1/queue/readers", body, 0},
                                    &(struct patience){is_still_held, call}, &ignored));
}

static void *watch(void *context)
{
    for (struct call call = {.herald = context};;) {
        await_reader(&call);
        clock_sleep_ms(QUIET_MS);
        if (is_still_held(&call))
            announce(&call);
        if (is_still_held(&call))
            clock_sleep_ms(RETRY_MS);
    }
    return NULL;
}

static void see(void *context, const struct gate_pass *pass)
{
    struct herald *herald = context;
    struct sight *sight = &herald->sight;
    pthread_t thread;
    HOLD(&herald->lock);
    sight->number = 0;
    ssize_t length =
        pass ? readlink(path_of_fd(pass->file).text, sight->path, LIMIT_PATH_BYTES) : -1;
    if (length < 0 || fstat(pass->file, &sight->file) < 0)
        return;
    sight->path[length] = '\0';
    memcpy(sight->config, pass->terms.config, sizeof(sight->config));
    sight->since_ms = clock_steady_ms();
    sight->number = ++herald->count;
    if (herald->count == 1 && pthread_create(&thread, NULL, watch, herald) == 0)
        pthread_detach(thread);
    pthread_cond_signal(&herald->changed);
}

struct restorer_witness herald_witness(void)
{
    static struct herald herald = {PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return (struct restorer_witness){see, &herald};
}
