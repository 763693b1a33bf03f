/* A stored row is, for each column: its type as a byte, a 64-bit number or length, and any bytes
 * with a NUL. A DB_END byte ends it. In the file, each batch of rows follows its length. */
#include "hsm/rows.h"

#include <string.h>

#include "base/file.h"
#include "base/io.h"

enum { BATCH_BYTES = 64 << 10 };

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

static int spill(struct row_pile *pile, struct error *err)
{
    size_t length = pile->batch.length;
    if (!pile->has_file && (pile->fd = file_scratch(err)) < 0)
        return -1;
    pile->has_file = true;
    if (io_write(pile->fd, &length, sizeof(length)) < 0 ||
        io_write(pile->fd, pile->batch.data, length) < 0)
        return error_sys(err, "cannot write a temporary file");
    pile->spilt += (off_t)(sizeof(length) + length);
    buffer_truncate(&pile->batch, 0);
    return 0;
}

int row_pile_add(struct row_pile *pile, const struct db_value *columns, struct error *err)
{
    /* Not afterwards: a single row, however large, needs no file. */
    if (pile->batch.length >= BATCH_BYTES && !pile->has_given_up_file && spill(pile, err) < 0) {
        if (!pile->is_bounded)
            return -1;
        pile->has_given_up_file = true;
    }
    return rows_add(&pile->batch, columns, err);
}

int64_t row_pile_bytes(const struct row_pile *pile)
{
    return pile->spilt + (int64_t)pile->batch.length;
}

int row_pile_visit(const struct row_pile *pile, row_visitor *visit, void *context,
                   struct error *err)
{
    AUTO_BUFFER batch = {0};
    for (off_t at = 0; at < pile->spilt; at += (off_t)batch.length) {
        size_t length;
        buffer_truncate(&batch, 0);
        if (io_read_at(pile->fd, &length, sizeof(length), at) != sizeof(length) ||
            !buffer_extend(&batch, length) ||
            io_read_at(pile->fd, batch.data, length, at += (off_t)sizeof(length)) !=
                (ssize_t)length)
            return error_sys(err, "cannot read a temporary file");
        if (rows_visit(&batch, visit, context, err) < 0)
            return -1;
    }
    return rows_visit(&pile->batch, visit, context, err);
}

void row_pile_free(struct row_pile *pile)
{
    buffer_free(&pile->batch);
    if (pile->has_file)
        close_fd(&pile->fd);
}

static int put_by(void *pile, struct db_row *found, struct error *err)
{
    struct db_value columns[ROW_COLUMNS + 1] = {0};
    db_row_values(found, columns, ROW_COLUMNS);
    return row_pile_add(pile, columns, err);
}

int rows_each(struct db *db, const char *name, const struct db_value *args, row_visitor *visit,
              void *context, struct error *err)
{
    AUTO_ROW_PILE pile = {0};
    int count = db_run(db, name, args, put_by, &pile, err);
    return count < 0 || row_pile_visit(&pile, visit, context, err) < 0 ? -1 : count > 0;
}
