/* Makes layers with the recipes in recipes/, which are functions in bash. */
#pragma once

#include "lab/layer_cache.h"
#include "lab/spec.h"

struct workshop {
    const struct spec *spec;
    const struct journal *journal;
    const char *cache_path;    /* or NULL */
    struct layer_cache *cache; /* opened when it is first needed */
    json_t *layers;            /* those that were used: {name, what, built} */
};

struct order {
    const char *kind; /* of layer, and the recipe is make_KIND */
    const char *what; /* for people */
    const char *recipes;
    const char *const *key;       /* with the recipes' text, all that decides the content */
    const char *const *arguments; /* if NULL, the key */
};

struct layer_cache *workshop_cache(struct workshop *shop, struct error *err);
/* Notes a layer in shop->layers. */
void workshop_note(struct workshop *shop, const struct layer *layer, const char *what, bool built);

/* Finds the layer, or makes it. The recipe starts in the empty draft. */
const struct layer *workshop_get(struct workshop *shop, const struct order *order,
                                 struct error *err);
/* Runs a recipe in a layer that is a work area, and appends what it writes to descriptor 3. */
int workshop_ask(struct workshop *shop, const struct order *order, const struct layer *area,
                 struct buffer *answer, struct error *err);
/* Appends the first line of a layer's file. */
int layer_read(const struct layer *layer, const char *name, struct buffer *out, struct error *err);

/* As digest_path(), but it reads the data only when the stamps have changed. */
int workshop_digest(struct workshop *shop, const char *path, enum digest_scope scope,
                    struct digest *digest, struct error *err);
