#include "base/pipeline.h"

#include <endian.h>
#include <poll.h>
#include <string.h>

#include "base/libpq.h"
#include "base/text.h"

/* The numbers of PostgreSQL's types, which never change. */
enum { BOOL = 16, BYTEA = 17, INT8 = 20, INT2 = 21, INT4 = 23, OID = 26, NUMERIC = 1700 };
enum { BYTEA_ARRAY = 1001, INT8_ARRAY = 1016 };
enum { MOST_AWAITED = 512, BINARY = 1, COPY_CHUNK = 64 << 10 };

struct prepared {
    char name[24]; /* empty: the server does not have it */
    uint64_t which_are_bytes;
    size_t width;
    bool takes_arrays;
    bool is_streamed;
};

/* A command whose answer has not been read. */
struct awaited {
    struct prepared *prepared;
    bool is_preparation;
    struct db_call *call; /* NULL: only a failure matters */
    size_t set;
};

struct pipeline {
    const struct libpq *pq;
    PGconn *connection;
    uint64_t last_name;
    struct buffer encoded;
    struct awaited awaited[MOST_AWAITED];
    size_t awaited_count;
    bool is_in_transaction;
    bool is_out_of_step;  /* answers can no longer be matched to commands */
    struct error spoiler; /* what aborted the transaction; no code: nothing did */
};

struct pipeline *pipeline_open(const char *server, struct error *err)
{
    AUTO_FREE struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
    if (!pipeline) {
        error_memory(err);
        return NULL;
    }
    if (!(pipeline->pq = libpq_load(err)) || !(pipeline->connection = libpq_connect(server, err)))
        return NULL;
    pipeline->pq->enterPipelineMode(pipeline->connection);
    return TAKE(pipeline);
}

void pipeline_close(struct pipeline *pipeline)
{
    pipeline->pq->finish(pipeline->connection);
    buffer_free(&pipeline->encoded);
    free(pipeline);
}

static bool is_up(const struct pipeline *pipeline)
{
    return !pipeline->is_out_of_step && pipeline->pq->status(pipeline->connection) == CONNECTION_OK;
}

bool pipeline_is_broken(struct pipeline *pipeline)
{
    struct pollfd news = {pipeline->pq->socket(pipeline->connection), POLLIN, 0};
    while (!pipeline->is_in_transaction && is_up(pipeline) && poll(&news, 1, 0) > 0)
        if (!pipeline->pq->consumeInput(pipeline->connection))
            return true;
    return !is_up(pipeline);
}

bool pipeline_is_in_transaction(const struct pipeline *pipeline)
{
    return pipeline->is_in_transaction;
}

bool pipeline_starts_with(const char *sql, const char *verb)
{
    while (text_starts_with(sql, "--") && strchr(sql, '\n'))
        sql = strchr(sql, '\n') + 1;
    return text_starts_with(sql, verb);
}

static void add_integer(struct buffer *out, uint64_t number, size_t size)
{
    uint64_t big = htobe64(number);
    buffer_add(out, (const char *)&big + sizeof(big) - size, size);
}

/* As in an array or a COPY: its length, then itself. */
static void add_element(struct buffer *out, const struct db_value *value)
{
    if (value->type == DB_BYTES) {
        add_integer(out, value->length, 4);
        buffer_add(out, value->bytes, value->length);
    } else if (value->type == DB_INT) {
        struct __attribute__((packed)) {
            uint32_t length;
            uint64_t number;
        } both = {htobe32(8), htobe64((uint64_t)value->number)};
        buffer_add(out, &both, sizeof(both));
    } else {
        add_integer(out, UINT32_MAX, 4);
    }
}

static void add_array(struct buffer *out, const struct db_each *each, size_t column)
{
    /* Dimensions, whether there are NULLs, the elements' type, their number, the first index. */
    const uint64_t head[] = {1, 0, each->args[column].type == DB_INT ? INT8 : BYTEA, each->count,
                             1};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        add_integer(out, head[i], 4);
    for (size_t set = 0; set < each->count; set++)
        add_element(out, &each->args[set * each->width + column]);
}

struct cursor {
    const struct libpq *pq;
    const PGresult *result;
    int row;
    int skipped; /* columns */
};

static struct db_value read_column(void *source, int column)
{
    const struct cursor *at = source;
    column += at->skipped;
    if (at->pq->getisnull(at->result, at->row, column))
        return (struct db_value){.type = DB_END};
    const char *bytes = at->pq->getvalue(at->result, at->row, column);
    size_t length = (size_t)at->pq->getlength(at->result, at->row, column);
    Oid type = at->pq->ftype(at->result, column);
    if (type != INT8 && type != INT4 && type != INT2 && type != BOOL && type != OID)
        return db_bytes(bytes, length);
    uint64_t big = type != OID && *bytes & 0x80 ? UINT64_MAX : 0;
    memcpy((char *)&big + sizeof(big) - length, bytes, length);
    return db_int((int64_t)be64toh(big));
}

static int take_rows(const struct libpq *pq, const struct awaited *awaited, PGresult *result,
                     struct error *err)
{
    struct db_call *call = awaited->call;
    const struct db_each *each = &call->each;
    bool is_numbered = awaited->prepared->takes_arrays;
    struct cursor at = {pq, result, 0, is_numbered};
    struct db_row row = {pq->nfields(result) - at.skipped, &at, read_column};
    for (int i = 0; i < pq->nfields(result); i++)
        if (pq->ftype(result, i) == NUMERIC)
            return error_set(err, EINVAL, "database: a numeric column must be cast to bigint");
    if (pq->resultStatus(result) != PGRES_SINGLE_TUPLE) {
        call->changes = (int)strtol(pq->cmdTuples(result), NULL, 10);
        if (each->changes && !is_numbered)
            each->changes[awaited->set] = call->changes;
    }
    for (int count = pq->ntuples(result); at.row < count; at.row++, call->rows++) {
        size_t set = is_numbered ? (size_t)read_column(&at, -1).number - 1 : awaited->set;
        if (set >= each->count)
            return error_set(err, EINVAL, "database: a row does not say which set it is for");
        if (each->changes && is_numbered)
            each->changes[set]++;
        if (each->visit && each->visit(each->context, set, &row, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_success(ExecStatusType status)
{
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_SINGLE_TUPLE;
}

/* Once a transaction is aborted, each statement in it fails for that first reason. */
static int fail(struct pipeline *pipeline, const PGresult *result, struct error *err)
{
    if (pipeline->spoiler.code == 0)
        libpq_failure(pipeline->connection, result, &pipeline->spoiler);
    *err = pipeline->spoiler;
    return -1;
}

static void note_transaction(struct pipeline *pipeline)
{
    if (is_up(pipeline))
        pipeline->is_in_transaction =
            pipeline->pq->transactionStatus(pipeline->connection) != PQTRANS_IDLE;
    if (!pipeline->is_in_transaction)
        pipeline->spoiler.code = 0;
}

/* Reads one command's answer, also after an earlier failure, whose `status` and `err` it keeps. */
static int receive(struct pipeline *pipeline, const struct awaited *awaited, int status,
                   struct error *err)
{
    const struct libpq *pq = pipeline->pq;
    bool has_answer = false;
    if (awaited->call && awaited->prepared->is_streamed)
        pq->setSingleRowMode(pipeline->connection);
    for (PGresult *result; (result = pq->getResult(pipeline->connection)); pq->clear(result)) {
        has_answer = is_success(pq->resultStatus(result));
        if (status == 0 && !has_answer)
            status = fail(pipeline, result, err);
        if (status == 0 && awaited->call)
            status = take_rows(pq, awaited, result, err);
    }
    if (awaited->is_preparation && !has_answer)
        *awaited->prepared->name = '\0';
    return status == 0 && !has_answer ? fail(pipeline, NULL, err) : status;
}

/* Waits for the statements that lag. */
static int flush(struct pipeline *pipeline, struct error *err)
{
    const struct libpq *pq = pipeline->pq;
    size_t count = pipeline->awaited_count;
    pipeline->awaited_count = 0;
    if (count == 0)
        return 0;
    pipeline->is_out_of_step = !pq->pipelineSync(pipeline->connection);
    int status = 0;
    for (size_t i = 0; i < count && is_up(pipeline); i++)
        status = receive(pipeline, &pipeline->awaited[i], status, err);
    /* Outside a transaction this is when the statements commit, which can fail too. */
    for (bool is_over = false; !is_over;) {
        PGresult *result = is_up(pipeline) ? pq->getResult(pipeline->connection) : NULL;
        is_over = !is_up(pipeline) || (result && pq->resultStatus(result) == PGRES_PIPELINE_SYNC);
        if (status == 0 && (result ? pq->resultStatus(result) != PGRES_PIPELINE_SYNC : is_over))
            status = fail(pipeline, result, err);
        pq->clear(result);
    }
    note_transaction(pipeline);
    return status;
}

/* Comes after each try to send a command. */
static int await(struct pipeline *pipeline, bool is_sent, struct awaited awaited, struct error *err)
{
    struct error ignored;
    if (is_sent) {
        pipeline->awaited[pipeline->awaited_count++] = awaited;
        return pipeline->awaited_count == MOST_AWAITED ? flush(pipeline, err) : 0;
    }
    if (awaited.is_preparation)
        *awaited.prepared->name = '\0';
    if (pipeline->encoded.failed)
        error_memory(err);
    else
        libpq_failure(pipeline->connection, NULL, err);
    buffer_free(&pipeline->encoded);
    for (size_t i = 0; i < pipeline->awaited_count; i++)
        pipeline->awaited[i].call = NULL;
    flush(pipeline, &ignored);
    return -1;
}

/* The types of a statement's parameters are those of its arguments. */
static int prepare(struct pipeline *pipeline, struct db_statement *statement,
                   const struct db_each *each, struct error *err)
{
    static const Oid type_of[2][2] = {{INT8, BYTEA}, {INT8_ARRAY, BYTEA_ARRAY}};
    struct prepared *prepared = statement->prepared;
    Oid types[DB_MOST_COLUMNS];
    uint64_t which_are_bytes = 0;
    if (each->width > DB_MOST_COLUMNS)
        return error_set(err, E2BIG, "database: a statement has too many arguments");
    for (size_t i = 0; i < each->width; i++)
        which_are_bytes |= (uint64_t)(each->args[i].type == DB_BYTES) << i;
    if (prepared && *prepared->name && prepared->width == each->width &&
        prepared->which_are_bytes == which_are_bytes)
        return 0;
    if (!prepared && !(prepared = statement->prepared = malloc(sizeof(*prepared))))
        return error_memory(err);
    *prepared = (struct prepared){"", which_are_bytes, each->width,
                                  strstr(statement->sql, "-- arrays\n") != NULL,
                                  strstr(statement->sql, "-- streamed\n") != NULL};
    snprintf(prepared->name, sizeof(prepared->name), "%llu",
             (unsigned long long)++pipeline->last_name);
    for (size_t i = 0; i < each->width; i++)
        types[i] = type_of[prepared->takes_arrays][which_are_bytes >> i & 1];
    bool is_sent = pipeline->pq->sendPrepare(pipeline->connection, prepared->name, statement->sql,
                                             (int)each->width, types);
    return await(pipeline, is_sent, (struct awaited){prepared, true, NULL, 0}, err);
}

static int send_set(struct pipeline *pipeline, struct prepared *prepared, struct db_call *call,
                    size_t set, struct error *err)
{
    const struct db_each *each = &call->each;
    struct buffer *out = &pipeline->encoded;
    const char *values[DB_MOST_COLUMNS];
    int lengths[DB_MOST_COLUMNS];
    int formats[DB_MOST_COLUMNS];
    buffer_truncate(out, 0);
    buffer_add_text(out, "");
    for (size_t i = 0; i < each->width; i++) {
        const struct db_value *value = &each->args[set * each->width + i];
        size_t start = out->length;
        if (prepared->takes_arrays)
            add_array(out, each, i);
        else if (value->type == DB_INT)
            add_integer(out, (uint64_t)value->number, sizeof(value->number));
        else
            buffer_add(out, value->bytes, value->length);
        lengths[i] = (int)(out->length - start);
        formats[i] = BINARY;
    }
    for (size_t i = 0; i < each->width && !out->failed; i++)
        values[i] = i == 0 ? out->data : values[i - 1] + lengths[i - 1];
    bool is_sent = !out->failed && pipeline->pq->sendQueryPrepared(
                                       pipeline->connection, prepared->name, (int)each->width,
                                       values, lengths, formats, BINARY);
    return await(pipeline, is_sent,
                 (struct awaited){prepared, false, each->may_lag ? NULL : call, set}, err);
}

/* PostgreSQL answers the COMMIT of an aborted transaction with a success, and rolls it back. */
static int check_commit(const struct error *spoiler, const char *sql, struct error *err)
{
    if (spoiler->code == 0 || !pipeline_starts_with(sql, "COMMIT"))
        return 0;
    *err = *spoiler;
    return -1;
}

/* After a failure the server passes over all that was sent with it, which a ROLLBACK must not be.
 */
static int make_way(struct pipeline *pipeline, const char *sql, struct error *err)
{
    struct error ignored;
    if (pipeline_starts_with(sql, "ROLLBACK"))
        flush(pipeline, &ignored);
    return check_commit(&pipeline->spoiler, sql, err);
}

int pipeline_run(struct pipeline *pipeline, struct db_statement *statement, struct db_call *call,
                 struct error *err)
{
    const struct db_each *each = &call->each;
    if (make_way(pipeline, statement->sql, err) < 0 || prepare(pipeline, statement, each, err) < 0)
        return -1;
    struct prepared *prepared = statement->prepared;
    if (each->changes)
        memset(each->changes, 0, each->count * sizeof(*each->changes));
    for (size_t set = 0; set < (prepared->takes_arrays ? 1 : each->count); set++)
        if (send_set(pipeline, prepared, call, set, err) < 0)
            return -1;
    return each->may_lag && pipeline->is_in_transaction ? 0 : flush(pipeline, err);
}

/* Takes the result of a command that was sent outside the pipeline. */
static int check_result(struct pipeline *pipeline, PGresult *result, struct error *err)
{
    ExecStatusType status = pipeline->pq->resultStatus(result);
    bool is_good = is_success(status) || status == PGRES_EMPTY_QUERY || status == PGRES_COPY_IN;
    int outcome = is_good ? 0 : fail(pipeline, result, err);
    pipeline->pq->clear(result);
    return outcome;
}

static int leave_pipeline(struct pipeline *pipeline, const char *sql, struct error *err)
{
    if (make_way(pipeline, sql, err) < 0 || flush(pipeline, err) < 0)
        return -1;
    pipeline->pq->exitPipelineMode(pipeline->connection);
    return check_result(pipeline, pipeline->pq->exec(pipeline->connection, sql), err);
}

static int resume_pipeline(struct pipeline *pipeline, int status)
{
    note_transaction(pipeline);
    pipeline->pq->enterPipelineMode(pipeline->connection);
    return status;
}

int pipeline_script(struct pipeline *pipeline, const char *sql, struct error *err)
{
    return resume_pipeline(pipeline, leave_pipeline(pipeline, sql, err));
}

static int send_copied(struct pipeline *pipeline, struct error *err)
{
    struct buffer *out = &pipeline->encoded;
    if (buffer_check(out, err) < 0)
        return -1;
    int sent = pipeline->pq->putCopyData(pipeline->connection, out->data, (int)out->length);
    buffer_truncate(out, 0);
    return sent == 1 ? 0 : fail(pipeline, NULL, err);
}

int pipeline_copy_row(struct pipeline *pipeline, const struct db_value *values, size_t count,
                      struct error *err)
{
    add_integer(&pipeline->encoded, count, 2);
    for (size_t i = 0; i < count; i++)
        add_element(&pipeline->encoded, &values[i]);
    return pipeline->encoded.length < COPY_CHUNK ? 0 : send_copied(pipeline, err);
}

int pipeline_copy(struct pipeline *pipeline, const char *sql,
                  int (*fill)(void *context, struct error *err), void *context, struct error *err)
{
    /* The signature, no flags and no extension. */
    static const char head[19] = "PGCOPY\n\377\r\n";
    const struct libpq *pq = pipeline->pq;
    struct error later;
    if (leave_pipeline(pipeline, sql, err) < 0)
        return resume_pipeline(pipeline, -1);
    buffer_truncate(&pipeline->encoded, 0);
    buffer_add(&pipeline->encoded, head, sizeof(head));
    int status = fill(context, err);
    add_integer(&pipeline->encoded, UINT16_MAX, 2);
    if (status == 0)
        status = send_copied(pipeline, err);
    if (pq->putCopyEnd(pipeline->connection, status < 0 ? "given up" : NULL) != 1)
        return status < 0 ? -1 : fail(pipeline, NULL, err);
    for (PGresult *result; (result = pq->getResult(pipeline->connection));)
        if (check_result(pipeline, result, status < 0 ? &later : err) < 0)
            status = -1;
    return resume_pipeline(pipeline, status);
}
