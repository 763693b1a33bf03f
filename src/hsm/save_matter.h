/* What the files that save one name share. */
#pragma once

#include "hsm/names.h"
#include "hsm/reading.h"
#include "hsm/save_entry.h"

/* A name, and what the archive knows of it. */
struct matter {
    struct saver *saver;
    struct archive *archive;
    const struct sighting *seen;
    struct name name;
    struct known former; /* what last had this name */
    struct known same;   /* this file, under any name */
    struct node node;    /* what is to be recorded */
    struct buffer xattrs;
};

int matter_record(struct matter *matter, bool is_new, struct error *err);
/* Whether the name has led to this file all along. */
bool matter_kept_its_name(const struct matter *matter);
int matter_describe(struct matter *matter, int fd, const struct entry *entry, struct error *err);
int matter_describe_read(struct matter *matter, const struct reading *reading, struct error *err);
bool saver_must_tie(const struct saver *saver, const struct sighting *seen);
/* An id may be used again by another file, so with a new name and new content it proves nothing. */
void matter_choose_file(struct matter *matter, struct hex128 version);
int matter_record_copy(struct matter *matter, const struct version *version, struct error *err);
/* Whether the archive has all that it needs to know of the file, under this name. */
bool matter_is_recorded(const struct matter *matter);

int save_file(struct matter *matter, struct error *err);
/* Records a copy that is already there, if it is equal. */
int save_tied(struct matter *matter, const struct reading *reading, struct version version,
              struct error *err);
/* Returns 1, and does nothing, unless it is released or a stub. */
int save_if_released(struct matter *matter, struct error *err);
