/* A stored row is, for each column: its type as a byte, a 64-bit number or length, and any bytes
 * with a NUL. A DB_END byte ends it. In the file, each batch of rows follows its length. */
#include "hsm/rows.h"

#include <string.h>

#include "base/file.h"
#include "base/io.h"

enum { BATCH_BYTES = 64 << 10 };

struct spool {
    struct buffer batch;
    int fd;
    off_t length;
};

void row_free(struct row *row)
{
    buffer_free(&row->storage);
}

int rows_add(struct buffer *out, const struct db_value *columns, struct error *err)
{
    for (; columns->type != DB_END; columns++) {
        bool has_bytes = columns->type == DB_BYTES;
        int64_t number = has_bytes ? (int64_t)columns->length : columns->number;
        char *at = buffer_extend(out, 1 + sizeof(number) + (has_bytes ? columns->length + 1 : 0));
        if (!at)
            break;
        *at = (char)columns->type;
        at = mempcpy(at + 1, &number, sizeof(number));
        if (has_bytes)
            *(char *)mempcpy(at, columns->bytes, columns->length) = '\0';
    }
    buffer_add(out, &(char){DB_END}, 1);
    return buffer_check(out, err);
}

/* Returns where the next row starts. */
static const char *decode(const char *at, struct db_value *columns)
{
    for (char type; (type = *at++) != DB_END; columns++) {
        int64_t number;
        memcpy(&number, at, sizeof(number));
        at += sizeof(number);
        *columns = type == DB_BYTES ? db_bytes(at, (size_t)number) : db_int(number);
        at += type == DB_BYTES ? number + 1 : 0;
    }
    columns->type = DB_END;
    return at;
}

int row_copy(const struct db_value *columns, struct row *row, struct error *err)
{
    buffer_truncate(&row->storage, 0);
    if (rows_add(&row->storage, columns, err) < 0)
        return -1;
    decode(row->storage.data, row->at);
    return 0;
}

static int keep_row(void *row, struct db_row *found, struct error *err)
{
    struct db_value columns[ROW_COLUMNS + 1] = {0};
    db_row_values(found, columns, ROW_COLUMNS);
    return row_copy(columns, row, err);
}

int row_fetch(struct db *db, const char *name, const struct db_value *args, struct row *row,
              struct error *err)
{
    int count = db_run(db, name, args, keep_row, row, err);
    return count < 0 ? -1 : count > 0;
}

static int spill(struct spool *spool, struct error *err)
{
    size_t length = spool->batch.length;
    if (spool->fd < 0 && (spool->fd = file_scratch(err)) < 0)
        return -1;
    if (io_write(spool->fd, &length, sizeof(length)) < 0 ||
        io_write(spool->fd, spool->batch.data, length) < 0)
        return error_sys(err, "cannot write a temporary file");
    spool->length += (off_t)(sizeof(length) + length);
    buffer_truncate(&spool->batch, 0);
    return 0;
}

static int spool_row(void *context, struct db_row *found, struct error *err)
{
    struct spool *spool = context;
    struct db_value columns[ROW_COLUMNS + 1] = {0};
    db_row_values(found, columns, ROW_COLUMNS);
    if (rows_add(&spool->batch, columns, err) < 0)
        return -1;
    return spool->batch.length < BATCH_BYTES ? 0 : spill(spool, err);
}

int rows_visit(const struct buffer *batch, row_visitor *visit, void *context, struct error *err)
{
    struct db_value columns[ROW_COLUMNS + 1];
    for (size_t at = 0; at < batch->length;) {
        at = (size_t)(decode(batch->data + at, columns) - batch->data);
        if (visit(context, columns, err) < 0)
            return -1;
    }
    return 0;
}

static int replay(const struct spool *spool, row_visitor *visit, void *context, struct error *err)
{
    AUTO_BUFFER batch = {0};
    for (off_t at = 0; at < spool->length; at += (off_t)batch.length) {
        size_t length;
        buffer_truncate(&batch, 0);
        if (io_read_at(spool->fd, &length, sizeof(length), at) != sizeof(length) ||
            !buffer_extend(&batch, length) ||
            io_read_at(spool->fd, batch.data, length, at += (off_t)sizeof(length)) !=
                (ssize_t)length)
            return error_sys(err, "cannot read a temporary file");
        if (rows_visit(&batch, visit, context, err) < 0)
            return -1;
    }
    return rows_visit(&spool->batch, visit, context, err);
}

int rows_each(struct db *db, const char *name, const struct db_value *args, row_visitor *visit,
              void *context, struct error *err)
{
    struct spool spool = {.fd = -1};
    int count = db_run(db, name, args, spool_row, &spool, err);
    int result = count < 0 || replay(&spool, visit, context, err) < 0 ? -1 : count > 0;
    buffer_free(&spool.batch);
    close_fd(&spool.fd);
    return result;
}
