/* What db.c asks of a kind of database. Only the files db*.c include this. Calls never overlap. */
#pragma once

#include <pthread.h>

#include "base/db.h"

enum { DB_MOST_STATEMENTS = 128, DB_MOST_COLUMNS = 64 };

struct db_statement {
    const char *name;
    char *sql;
    void *prepared; /* the back end's own, or NULL */
};

/* A statement's arguments, and where its results go. */
struct db_call {
    struct db_each each;
    int64_t rows; /* that it gave */
    int changes;  /* by the last set */
};

struct db_backend {
    int (*run)(void *state, struct db_statement *statement, struct db_call *call,
               struct error *err);
    int (*script)(void *state, const char *sql, struct error *err);
    void (*forget)(void *prepared);
    void (*close)(void *state);
};

struct db {
    const struct db_backend *backend;
    void *state;
    const char *sql;
    pthread_mutex_t lock;
    int changes;
    struct db_statement statements[DB_MOST_STATEMENTS];
};

struct db_row {
    int columns;
    void *source;
    /* NULL has the type DB_END. */
    struct db_value (*value)(void *source, int column);
};

/* The state is zeroed. */
struct db *db_create(const struct db_backend *backend, size_t state_size, const char *sql,
                     struct error *err);
/* The text of a part, for the caller to free. */
char *db_part(const char *sql, const char *name, struct error *err);
/* db_run(), for a statement that is not one of the database's parts. */
int db_run_text(struct db *db, const char *sql, const struct db_value *args, db_visitor *visit,
                void *context, struct error *err);
int db_refuse_format(int64_t found, struct error *err);
