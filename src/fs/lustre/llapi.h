/* How each part of this folder declares and loads what it uses of liblustreapi, 2.14 to 2.17. No
 * header of Lustre's is needed to build, and tests/lustre/abi/ holds these declarations to the real
 * ones. Only src/fs/lustre includes this.
 *
 * Most of the library's functions return 0 or a negative errno. */
#pragma once

#include "base/library.h"
#include "fs/fs.h"
#include "fs/lustre/files.h"

#define LLAPI_LIBRARY "liblustreapi.so.1"

/* A part lists its functions as X(result, name without llapi_, parameters, is optional), in a
 * macro. LLAPI_TABLE makes a struct of them, and LLAPI_LOADER a function that gives it, filled in.
 */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations. */
#define LLAPI_MEMBER(result, name, parameters, optional) result (*name) parameters;
#define LLAPI_TABLE(tag, FUNCTIONS) struct tag { FUNCTIONS(LLAPI_MEMBER) }
#define LLAPI_SYMBOL(result, name, parameters, optional) \
    {"llapi_" #name, offsetof(__typeof__(table), name), optional},
#define LLAPI_LOADER(tag, FUNCTIONS)                                                           \
    static const struct tag *tag##_load(struct error *err)                                     \
    {                                                                                          \
        static struct tag table;                                                               \
        static const struct library_symbol symbols[] = {FUNCTIONS(LLAPI_SYMBOL){0}};           \
        static struct library library = {LLAPI_LIBRARY,                                        \
            "this needs Lustre's client library, 2.14 or later", symbols, .table = &table};    \
        return llapi_load(&library, err);                                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

/* library_load(), and keeps the library from printing its own messages. */
const void *llapi_load(struct library *library, struct error *err);

/* Returns 0 if `result` is not negative. Else fails with the errno that it stands for. */
int llapi_check(int result, const char *what, struct error *err);
/* Fails with ENOTCONN, and says how to start it. */
int llapi_lacks_coordinator(const struct lustre *lustre, struct error *err);

struct __attribute__((packed)) llapi_fid {
    uint64_t sequence;
    uint32_t object;
    uint32_t version;
};

struct llapi_fid llapi_fid_of(struct fs_id fid);
struct fs_id llapi_id_of(struct llapi_fid fid);

#define LLAPI_QUIET_FUNCTIONS(X) X(void, msg_set_level, (int), false)
