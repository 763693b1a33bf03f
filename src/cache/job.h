/* What a node knows of one job: a directory under jobs/ that holds
 *
 *     job.json      this record, written only by whoever holds `lock`
 *     warnings      messages for the user, each followed by a NUL; anyone may append
 *     listing-N     path N on the shared file system at the job's start
 *     view-N/       where path N's view is mounted, to be bound into each task
 *     marker/       mounted in each task, so that the job's processes can be found
 *
 * and what job_files.h names, and for `millrace run` its door, by which `millrace enter` joins it.
 *
 *     staging -> running -> writing-back -> done
 *                             ^      |
 *                             |      +-> write-back-failed   the output is kept and tried again
 *                             +------+-> lingering           processes remain; a pass follows
 *
 * A job that is done leaves jobs/, which unpins its trees, and a summary goes to history/. */
#pragma once

#include "cache/cache.h"
#include "cache/job_files.h"
#include "cache/request.h"
#include "cache/survey.h"

enum job_state { JOB_STAGING, JOB_RUNNING, JOB_WRITING_BACK, JOB_STUCK, JOB_LINGERING, JOB_DONE };
enum job_purpose {
    JOB_RUNS,
    JOB_PREFETCHES, /* for a pending job; it is done once it is staged */
    JOB_WARMS,      /* for an administrator */
    JOB_RELAYS,     /* the twin, on a gateway, of a job on another node */
};
enum placement { PLACED_NOWHERE, PLACED_LOCAL, PLACED_SHARED };

struct job_path {
    struct request request;
    struct survey survey;
    enum placement placement;
    char *tree;           /* its id, if the path is local */
    bool attached;        /* it is local by way of Lustre's PCC */
    struct strings peers; /* see peer.h */
    int64_t copied_files;
    int64_t copied_bytes;
    int64_t peer_files; /* those of them that came from other nodes */
    int64_t peer_bytes;
    int64_t stage_ms;
    int64_t written_files;
    int64_t written_bytes;
    int64_t deleted_files;
    int64_t conflicts;
    bool written_back;
};

struct job {
    char *key; /* cluster, id, submit time and restart count: unique for all time */
    char *id;
    int64_t uid;
    int64_t gid;
    int64_t restarts;
    bool is_slurm;
    bool is_batch;
    char *error_file; /* of a batch job, as far as Slurm can say before it runs */
    int64_t node_count;
    int64_t stage_timeout_ms; /* 0 is none */
    enum job_purpose purpose;
    char *wish;        /* what a prefetch is for; see agenda.h */
    int64_t bandwidth; /* 0: the node's own limit */
    bool is_relayed;   /* this node has no shared mount; see relay.h. Only then are there: */
    char *work_dir;
    struct strings logs; /* see logs.h */
    struct job_path *paths;
    size_t path_count;

    enum job_state state;
    char *boot_id;
    char *twin;               /* the key of a relayed job's twin */
    char *failure;            /* why a strict job must not start */
    char *error;              /* why its output is still here */
    int64_t staging_warnings; /* how many of its warnings come from staging */
    bool is_abandoned;        /* its write-back comes late, after a crash */
    int64_t created_at;
    int64_t staged_at;
    int64_t ended_at;
    int64_t finished_at;

    int64_t waited_ms; /* for job_create(): how long ago the job got its nodes */
    int dir;
    int lock;
};

/* Describes struct request. */
extern const struct field job_request_fields[];

/* A record in memory only. */
struct job *job_new(struct error *err);
void job_free(struct job *job);
DEFINE_AUTO(job, job_free)

int job_add_path(struct job *job, const struct request *request, struct error *err);
bool job_key_is_valid(const char *key);
const char *job_state_name(enum job_state state);
/* Whether it is attached writable. Then it has no view. */
bool job_path_is_lent(const struct job_path *path);
bool job_path_has_view(const struct job_path *path);
bool job_path_has_output(const struct job_path *path);
/* If it names one file, and not by a pattern, that file's name below its root. Else "". */
const char *job_path_sole_file(const struct job_path *path);
/* Whether any of its output is not yet known to be written back. */
bool job_has_output(const struct job *job);

/* Whether its view is an overlay on the shared directory. */
bool job_path_is_overlay(const struct job *job, const struct job_path *path);
/* Puts in front of `err` that the path's output is still here, and where. */
int job_path_is_stuck(const struct cache *cache, const struct job_path *path, struct error *err);
/* Whether its time for staging is up. */
bool job_is_late(const struct job *job);
/* Whether somebody is waiting for its staging. job_hurry() makes that so. */
bool job_is_urgent(const struct job *job);
void job_hurry(const struct cache *cache, const char *key);

/* What the manager asks of a node: the members before `state`, and each path's request. */
json_t *job_to_order(const struct job *job);
struct job *job_from_order(const json_t *order, struct error *err);

/* The whole record. */
json_t *job_to_record(const struct job *job);
struct job *job_from_record(const json_t *record, struct error *err);

/* Gives a new record its directory, and holds its lock. Fails with EEXIST if the key is known. */
int job_create(const struct cache *cache, struct job *job, struct error *err);

enum job_access { JOB_READ, JOB_OWN };

/* Fails with ENOENT if there is no such job, and for JOB_OWN with EWOULDBLOCK if another has it. */
struct job *job_open(const struct cache *cache, const char *key, enum job_access access,
                     struct error *err);
/* The key of the run of Slurm job `id` that is on this node now, for the caller to free. */
char *job_current_key(const struct cache *cache, const char *id, struct error *err);
int job_save(const struct job *job, struct error *err);
/* Removes the record of a job that is done and has no view left mounted. */
int job_remove(const struct cache *cache, struct job *job, struct error *err);
/* Whether it began before this machine last started. */
bool job_predates_boot(const struct job *job);

/* "listing-N" or "view-N". */
struct job_part {
    char name[32];
};

struct job_part job_part(const char *kind, size_t index);

/* Opens the warnings for appending. */
int job_open_warnings(const struct job *job, struct error *err);
void job_warn(const struct job *job, const char *fmt, ...) PRINTF_LIKE(2, 3);
int job_read_warnings(const struct job *job, struct strings *warnings, struct error *err);
/* Reports them from *shown on, and moves that along. */
void job_show_warnings(const struct job *job, const struct reporter *reporter, size_t *shown);
void job_mark_told(const struct job *job, size_t warnings);

/* What `millrace jobs --json` shows. */
json_t *job_report(const struct job *job, struct error *err);
