/* A run's folder: RESULTS/NAME/TIME, where NAME is the lab file's. */
#pragma once

#include "lab/plan.h"

struct result {
    char *path;
    int dir;
};

void result_close(struct result *result);
#define AUTO_RESULT __attribute__((cleanup(result_close))) struct result

/* `results` is NULL for the folder "results" beside the lab file. */
int result_create(struct result *result, const struct spec *spec, const char *results,
                  struct error *err);
int result_create_below(struct result *result, const struct result *parent, const char *name,
                        struct error *err);

/* The manifest of the latest run that passed or failed, with its folder's name as "path". JSON's
 * null if there is none. */
json_t *result_latest(const struct spec *spec, const char *results, struct error *err);

int result_write_json(const struct result *result, const char *name, const json_t *value,
                      struct error *err);
/* Adds the inputs and the layers to `manifest`, and writes it. `plan` may be NULL. */
int result_write_manifest(const struct result *result, const struct spec *spec,
                          const struct plan *plan, json_t *manifest, struct error *err);
/* `cases` is an array of {name, seconds, outcome, message, detail}, where an outcome is passed,
 * failed, error or skipped. */
int result_write_junit(const struct result *result, const char *suite, const json_t *cases,
                       struct error *err);

/* Fails unless the results can be committed to the repository that has the lab file. */
int result_check_repository(const struct spec *spec, const char *results, struct error *err);
/* Commits the folder and nothing else. */
int result_commit(const struct result *result, const struct spec *spec, const char *summary,
                  struct error *err);
