/* PostgreSQL's client library, which is loaded on first use: no program pays for it before, and a
 * site on SQLite need not install it. */
#pragma once

#include <libpq-fe.h>

#include "base/error.h"

/* RHEL 9 has the header of release 13. A site that uses PostgreSQL needs only a newer library. */
#ifndef LIBPQ_HAS_PIPELINING
#define PGRES_PIPELINE_SYNC ((ExecStatusType)(PGRES_SINGLE_TUPLE + 1))
int PQenterPipelineMode(PGconn *connection);
int PQexitPipelineMode(PGconn *connection);
int PQpipelineSync(PGconn *connection);
#endif

/* clang-format off */
#define LIBPQ_FUNCTIONS(X)                                                                       \
    X(clear) X(cmdTuples) X(connectdbParams) X(conninfoFree) X(conninfoParse)       \
    X(consumeInput) X(enterPipelineMode) X(errorMessage) X(exec) X(exitPipelineMode) X(finish)   \
    X(ftype) X(getResult) X(getisnull) X(getlength) X(getvalue) X(nfields) X(ntuples)            \
    X(pipelineSync) X(putCopyData) X(putCopyEnd) X(resultErrorField) X(resultStatus)             \
    X(sendPrepare) X(sendQueryPrepared) X(serverVersion) X(setNoticeProcessor)                   \
    X(setSingleRowMode) X(socket) X(status) X(transactionStatus)
/* clang-format on */

/* Each member is the function whose name is "PQ" and its own. */
struct libpq {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define LIBPQ_MEMBER(name) __typeof__(PQ##name) *name;
    LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
};

const struct libpq *libpq_load(struct error *err);

/* `server` is a connection string or a URL. No message holds any part of a password in it. */

/* Says which database that is, for the caller to free. */
char *libpq_describe(const char *server, struct error *err);
/* Fails with EIO. The connection gives up on a silent peer after about 30 seconds. */
PGconn *libpq_connect(const char *server, struct error *err);
/* Fills `err` from a result that is a failure, or if it is NULL from the connection. */
int libpq_failure(PGconn *connection, const PGresult *result, struct error *err);
