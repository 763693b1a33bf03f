#include "queue/requests.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"

/* Sums of many sizes must not overflow. */
#define MOST_FILE_BYTES (INT64_C(1) << 48)

enum { MOST_ERROR_BYTES = 200 };

struct requests *requests_create(struct error *err)
{
    struct requests *requests = calloc(1, sizeof(*requests));
    if (requests)
        requests->references = 1;
    else
        error_memory(err);
    return requests;
}

struct requests *requests_share(struct requests *requests)
{
    requests->references++;
    return requests;
}

void requests_release(struct requests *requests)
{
    if (--requests->references > 0)
        return;
    for (size_t i = 0; i < requests->count; i++) {
        free(requests->items[i]->next_hint);
        free(requests->items[i]->next_place);
        free(requests->items[i]->error);
        free(requests->items[i]);
    }
    free(requests->items);
    free(requests);
}

static int make_room(struct requests *requests, struct error *err)
{
    if (requests->count < requests->room)
        return 0;
    size_t room = 2 * requests->room + 16;
    struct file_request **grown =
        reallocarray(requests->items, room, sizeof(struct file_request *));
    if (!grown)
        return error_memory(err);
    requests->items = grown;
    requests->room = room;
    return 0;
}

/* Its four strings follow it in one allocation. */
struct file_request *requests_add(struct requests *requests, const struct file_request *like,
                                  struct error *err)
{
    const char *texts[] = {like->file, like->path, like->hint, like->place};
    size_t bytes = sizeof(*like);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        bytes += strlen(texts[i] = texts[i] ? texts[i] : "") + 1;
    struct file_request *made = make_room(requests, err) < 0 ? NULL : malloc(bytes);
    if (!made) {
        error_memory(err);
        return NULL;
    }
    *made = *like;
    made->size = MIN(made->size, MOST_FILE_BYTES);
    made->outcome = OUTCOME_NONE;
    made->next_hint = made->next_place = made->error = NULL;
    const char **slots[] = {&made->file, &made->path, &made->hint, &made->place};
    char *at = (char *)(made + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *slots[i] = at;
        at = stpcpy(at, texts[i]) + 1;
    }
    requests->bytes += bytes;
    return requests->items[requests->count++] = made;
}

void file_request_fail(struct file_request *request, const struct error *why)
{
    request->outcome = OUTCOME_FAILED;
    request->code = why->code;
    text_replace(&request->error, why->text, &(struct error){0});
}

int file_request_move(struct file_request *request, int64_t lane, const char *hint,
                      const char *place, struct error *err)
{
    request->outcome = OUTCOME_AGAIN;
    request->next_lane = lane;
    return text_replace(&request->next_hint, hint, err) < 0
               ? -1
               : text_replace(&request->next_place, place, err);
}

void requests_forget_outcomes(struct requests *requests)
{
    for (size_t i = 0; i < requests->count; i++) {
        requests->items[i]->outcome = OUTCOME_NONE;
        *requests->items[i]->next_file.text = '\0';
        requests->items[i]->updated = requests->items[i]->deleted = 0;
    }
}

/* Ids and hints are ASCII. What most requests lack is left off the end. */
static json_t *item_to_json(const struct file_request *request, enum ticket_verb verb)
{
    if (verb == TICKET_ARCHIVE && !*request->hint && request->tries == 0)
        return json_pack("[osI]", json_bytes(request->path), request->file,
                         (json_int_t)request->size);
    return json_pack("[osIsII]", json_bytes(request->path), request->file,
                     (json_int_t)request->size, request->hint, (json_int_t)request->since,
                     (json_int_t)request->tries);
}

json_t *requests_to_json(const struct requests *requests)
{
    json_auto_t *files = json_array();
    for (size_t i = 0; i < requests->count; i++)
        if (json_array_append_new(files, item_to_json(requests->items[i], requests->verb)) < 0)
            return NULL;
    return json_pack("{sssssIsO}", "lease", requests->lease.text, "verb",
                     ticket_verbs[requests->verb], "archive_id", (json_int_t)requests->archive_id,
                     "files", files);
}

static int add_from_json(struct requests *requests, const json_t *item, struct error *err)
{
    struct file_request like = {.file = json_string_value(json_array_get(item, 1)),
                                .size = json_integer_value(json_array_get(item, 2)),
                                .hint = json_string_value(json_array_get(item, 3)),
                                .since = json_integer_value(json_array_get(item, 4)),
                                .tries = json_integer_value(json_array_get(item, 5))};
    AUTO_FREE char *path = json_to_bytes(json_array_get(item, 0), err);
    if (!path || !like.file || strlen(like.file) >= sizeof(struct fs_id_text) || like.size < 0 ||
        !json_is_integer(json_array_get(item, 2)))
        return error_set(err, EINVAL, "each file must be [path, id, size]");
    if (!*path || !path_is_plain(path))
        return error_set(err, EINVAL, "'%s' is not a plain path in the tree", path);
    like.path = path;
    return requests_add(requests, &like, err) ? 0 : -1;
}

struct requests *requests_from_json(const json_t *object, struct error *err)
{
    static const struct field fields[] = {
        FIELD_NAMED(requests, verb, ticket_verbs), FIELD(requests, archive_id, INT), {0}};
    const json_t *files = json_object_get(object, "files");
    AUTO(requests) requests = requests_create(err);
    if (!requests || fields_from_json(fields, object, requests, err) < 0)
        return NULL;
    if (!json_is_array(files)) {
        error_set(err, EINVAL, "\"files\": expected an array");
        return NULL;
    }
    snprintf(requests->lease.text, sizeof(requests->lease), "%s", json_text_at(object, "lease"));
    for (size_t i = 0; i < json_array_size(files); i++)
        if (add_from_json(requests, json_array_get(files, i), err) < 0)
            return NULL;
    return TAKE(requests);
}

json_t *requests_outcomes_to_json(const struct requests *requests)
{
    AUTO_BUFFER letters = {0};
    json_auto_t *failures = json_array();
    for (size_t i = 0; i < requests->count; i++) {
        const struct file_request *request = requests->items[i];
        buffer_add(&letters, &(char){(char)request->outcome}, 1);
        if (request->outcome != OUTCOME_FAILED)
            continue;
        /* So that thousands fit one report. */
        char text[MOST_ERROR_BYTES];
        snprintf(text, sizeof(text), "%s", request->error ? request->error : "");
        if (json_array_append_new(failures, json_pack("[io]", request->code, json_bytes(text))) < 0)
            return NULL;
    }
    return letters.failed
               ? NULL
               : json_pack("{sssO}", "outcomes", buffer_text(&letters), "failures", failures);
}

static int take_failure(struct file_request *request, const json_t *failure, struct error *err)
{
    struct error why;
    AUTO_FREE char *text = json_to_bytes(json_array_get(failure, 1), err);
    if (!text)
        return error_set(err, EINVAL, "each 'f' needs a failure, as [code, text]");
    error_fill(&why, (int)json_integer_value(json_array_get(failure, 0)), "%s", text);
    file_request_fail(request, &why);
    return 0;
}

int requests_outcomes_from_json(struct requests *requests, const json_t *object, struct error *err)
{
    static const char allowed[] = {
        OUTCOME_NONE,  OUTCOME_MOVED, OUTCOME_MOVED_OPEN, OUTCOME_NEEDLESS, OUTCOME_FAILED,
        OUTCOME_AGAIN, '\0'};
    const char *letters = json_text_at(object, "outcomes");
    const json_t *failures = json_object_get(object, "failures");
    if (strlen(letters) != requests->count || letters[strspn(letters, allowed)])
        return error_set(err, EINVAL, "\"outcomes\" must have %zu of the letters %s",
                         requests->count, allowed);
    requests_forget_outcomes(requests);
    for (size_t i = 0, failed = 0; i < requests->count; i++) {
        struct file_request *request = requests->items[i];
        request->outcome = (enum outcome)letters[i];
        if ((letters[i] == OUTCOME_AGAIN &&
             file_request_move(request, CLERK_LANE, NULL, NULL, err) < 0) ||
            (letters[i] == OUTCOME_FAILED &&
             take_failure(request, json_array_get(failures, failed++), err) < 0))
            return -1;
    }
    return 0;
}
