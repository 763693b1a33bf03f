/* From a spec to its layers, in two steps: the inputs are hashed, and then what is missing is
 * built. */
#pragma once

#include "lab/backend.h"
#include "lab/workshop.h"

/* What one piece of software is made from. */
struct origin {
    struct buffer identity; /* a commit, or the hashes of its files */
    struct buffer version;  /* for people */
    struct buffer patches;  /* their hashes */
    struct digest flags;    /* its build's commands, and the variables that they use */
    char *git;
};

struct plan {
    struct workshop shop;
    const struct backend *backend;
    struct origin *origins;
    struct digest base, kernel, modules; /* if they are the user's own */
    json_t *inputs;                      /* {kind, name, sha256 or commit} */
    struct digest digest;                /* of all inputs, wherever their files are */

    struct image image;
    json_t *packages;       /* those that came from Debian, with their versions */
    struct buffer editions; /* of the layers in the image, for a snapshot's key */
    struct buffer kernel_version;
    struct strings owned;
    struct strings trees;
};

struct plan *plan_survey(const struct spec *spec, const char *cache_path,
                         const struct journal *journal, struct error *err);
/* Fails if a commit or a patch is not what an earlier survey of the same spec found. */
int plan_check_sources(const struct plan *plan, const struct plan *earlier, struct error *err);
/* Fills plan->image, but for its accelerator and snapshot. May be called again. */
int plan_build(struct plan *plan, bool with_patches, struct error *err);
void plan_close(struct plan *plan);
DEFINE_AUTO(plan, plan_close)

/* For the parts of the above. */
extern const char debian_bash[], software_bash[];
/* `type` is deb or deb-src. Appends the hash of its content. */
const struct layer *plan_index(struct plan *plan, const char *type, struct buffer *hash,
                               struct error *err);
