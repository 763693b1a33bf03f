/* What server.c, call.c and reply.c share. */
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "net/server.h"

#if MHD_VERSION < 0x00097002
typedef int mhd_result;
#else
typedef enum MHD_Result mhd_result;
#endif

struct server {
    struct server_options options;
    struct MHD_Daemon *daemon;
    atomic_bool is_stopping;
    atomic_int user_connections;
};

/* call.c */
int call_socket(const struct call *call);
/* A header of the request, or NULL. */
const char *call_header(const struct call *call, const char *name);

/* reply.c. Each releases what the route has set. */
mhd_result reply_send(struct call *call, int status);
mhd_result reply_refuse(struct call *call, int status, const struct error *err);
void reply_drop(struct call *call);
