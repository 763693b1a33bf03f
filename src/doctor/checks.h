/* What the checks share. Only src/doctor includes this. */
#pragma once

#include "doctor/doctor.h"

#define FIX_RELEASE "install the same release on every host, and restart millraced"
#define FIX_RWID "give each node an rwid of its own, in lfsccm.conf or pcc { rwid }"

struct doctor {
    const struct config *config;
    json_t *findings;
};

enum grade { GRADE_OK, GRADE_SKIPPED, GRADE_WARNING, GRADE_PROBLEM };

/* Adds a finding, and returns it for the two below. */
json_t *doctor_say(struct doctor *doctor, const char *check, enum grade grade, const char *fmt, ...)
    PRINTF_LIKE(4, 5);
void doctor_fix(json_t *finding, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Words that are another's, and so may hold a secret. */
json_t *doctor_cause(json_t *finding, const char *cause);
/* Says that all is well, unless `check` has a finding already. */
void doctor_approve(struct doctor *doctor, const char *check, const char *fmt, ...)
    PRINTF_LIKE(3, 4);

/* What `scontrol show config` says, by name; or NULL if there is no Slurm to ask. */
json_t *check_slurm(struct doctor *doctor);
/* `plugstack` is Slurm's PlugStackConfig, or "". */
void check_plugin(struct doctor *doctor, const char *plugstack);
void check_munge(struct doctor *doctor);
/* What to do about an error, if it is MUNGE's; else NULL. */
const char *doctor_fix_for_munge(const char *complaint);
void check_manager(struct doctor *doctor, bool has_slurm);
void check_nodes(struct doctor *doctor, const char *plugstack);
void check_cache(struct doctor *doctor);
void check_pcc(struct doctor *doctor);
/* The managed tree, its gate, its catalog and its archives. */
void check_storage(struct doctor *doctor);
void check_mds(struct doctor *doctor, const struct strings *servers);
