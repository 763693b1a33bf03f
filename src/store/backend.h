/* What each kind of store implements. Its structs begin with these. */
#pragma once

#include "store/store.h"

struct store {
    const struct store_ops *ops;
    const struct archive_config *config;
    char *url;
};

struct upload {
    struct store *store;
    char *key;
    int64_t most_bytes;
    bool is_pack;
};

struct store_listing {
    const char *prefix; /* "", or it ends with a slash */
    const char *after;
    store_visitor *visit;
    void *context;
};

/* Visits the object if the listing asks for it. */
int store_offer(const struct store_listing *listing, const struct store_object *object,
                struct error *err);

/* The caller allocates and frees the structs, and calls `close` even if `open` failed. */
struct store_ops {
    const char *scheme;
    size_t store_bytes;
    size_t upload_bytes;
    bool recalls_when_read;

    int (*open)(struct store *store, bool creates, struct error *err);
    void (*close)(struct store *store); /* optional */
    int64_t (*size)(struct store *store, const char *key, struct error *err);
    int (*list)(struct store *store, const struct store_listing *listing, struct error *err);
    int (*remove)(struct store *store, const char *key, struct error *err);
    int (*tidy)(struct store *store, const char *folder, int64_t before, struct error *err);

    /* One of these two. The first returns a descriptor for the whole object. */
    int (*fetch)(struct store *store, const char *key, struct error *err);
    int (*read)(struct store *store, const char *key, void *bytes, size_t length, int64_t offset,
                struct error *err);

    int (*begin)(struct upload *upload, struct error *err);
    int (*write)(struct upload *upload, const void *bytes, size_t length, struct error *err);
    int (*finish)(struct upload *upload, struct error *err);
    void (*end)(struct upload *upload); /* also after a failed `begin` */
};

extern const struct store_ops store_dir_ops;
extern const struct store_ops store_command_ops;
extern const struct store_ops store_s3_ops;
