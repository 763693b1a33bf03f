/* The settings of millrace.conf. millrace.conf(5) describes each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "config/archives.h"

struct catalog_config {
    char *file;
    char *postgres;         /* NULL: SQLite. It may hold a password, so it is never shown */
    char *shared_directory; /* NULL: none */
    /* The rest are not settings. */
    char *shared; /* stands for `file` in the names of what all manager hosts must see */
    int64_t term; /* of this process as the active manager (base/election.h), or 0 */
};

/* Durations are in milliseconds. Text is NULL only where a comment says what that means. */
struct config {
    char *file; /* NULL: none was read */
    struct {
        char *path; /* NULL: none is managed */
    } filesystem;
    struct catalog_config catalog;
    struct {
        bool follow;
        bool follow_system_disk;
        bool follow_reads;
        int64_t delay;
        int64_t scan_interval;   /* 0: never */
        int64_t rescan_interval; /* 0: never */
    } feed;
    struct archive_config *archives; /* NULL: none */
    struct {
        bool hsm;
        bool observe_only;
        int64_t max_requests;
        char *changelog_user; /* NULL: the changelog is not read */
        char *posix_archives; /* NULL: none */
        char *other_archives; /* NULL: none */
    } lustre;
    struct {
        char *directory; /* NULL: as lfsccm.conf has it, or none */
        int64_t roid;    /* 0: the same */
        int64_t rwid;
        bool native_rw;
    } pcc;
    struct {
        struct strings file;
        char *audit_log; /* NULL: beside the archives' indexes */
        bool is_inline;  /* this file has policy blocks of its own */
    } policy;
    struct {
        char *directory;
        int64_t size; /* 0: a share of its file system */
        int64_t bandwidth;
        int64_t threads;
    } cache;
    struct {
        char *host; /* NULL: there is no manager, or it is reached only by its socket */
        char *listen;
        int64_t port;
        char *socket;
        char *state_directory;
        int64_t history;
    } manager;
    struct {
        bool serve;
        char *listen;
        int64_t port;
        char *url;         /* NULL: made from the address and the port */
        char *certificate; /* NULL: no TLS */
        char *key;
        char *metrics_token_file; /* NULL: none */
    } dashboard;
    struct {
        bool sample;
        int64_t interval;
    } gpu;
    struct {
        int64_t lease;
        bool spare_mover;
        bool users_may_remove;
        char *alert_command; /* NULL: alerts are only logged and shown */
    } queue;
    struct {
        int64_t slots;
        int64_t bandwidth; /* 0: no limit */
        int64_t threads;   /* 0: what suits the file system */
    } mover;
    struct {
        char *listen;
        int64_t port;
        int64_t report_interval;
    } node;
    struct {
        char *user;
        char *commands;    /* NULL: search PATH */
        char *lfsccm_conf; /* NULL: beside slurm.conf, if it is there */
        int64_t stage_timeout;
        int64_t epilog_wait;
        int64_t manager_wait;
        int64_t node_wait;
        char *suspend_program; /* NULL: the site does not power nodes down */
    } slurm;
    struct {
        bool prefetch;
        int64_t interval;
        int64_t horizon;
        int64_t settle;
        int64_t bandwidth; /* 0: no limit */
        int64_t transfers;
        bool steer;
    } planner;
    struct {
        char *host; /* NULL: there is no gateway, and the rest is empty */
        char *nodes;
        struct strings paths;
    } gateway;
    struct {
        char *socket; /* NULL: MUNGE's default */
    } munge;
};

/* Reads `file`, or if that is NULL the first of the usual places that has one. */
struct config *config_load(const char *file, struct error *err);
void config_free(struct config *config);
DEFINE_AUTO(config, config_free)

/* Where the caller's own configuration is or would be, for the caller to free. */
char *config_own_file(struct error *err);

/* The names in manager { host }, which has commas between them. */
int config_manager_hosts(const struct config *config, struct strings *hosts, struct error *err);

/* The directory of slurm.conf, for the caller to free. */
char *config_slurm_directory(struct error *err);
/* SlurmUser's uid, or root's if this machine has no such user. */
uid_t config_slurm_uid(const struct config *config);

/* Root's daemons obey the file, so only root or the caller may be able to change it. */
int config_require_safe(const struct config *config, struct error *err);
