/* The flags and small files in a job's directory, by which other processes speak to its owner. */
#pragma once

#define JOB_FLAG_ENDED "ended"       /* Slurm's epilog has run */
#define JOB_FLAG_RELEASED "released" /* the controller is done with it; processes may remain */
#define JOB_FLAG_RETRY "retry"       /* try its write-back again now */
#define JOB_FLAG_DISCARD "discard"   /* drop its output */
#define JOB_FLAG_HURRY "hurry"       /* a job is waiting for this prefetch */
#define JOB_FLAG_LATE "late"         /* a twin's write-back comes late, after a crash */
#define JOB_FLAG_TOLD "told"         /* holds how many of its warnings its owner has been shown */
#define JOB_FILE_VERDICT "verdict"   /* the warnings and the failure of all its nodes together */
#define JOB_FILE_STDERR "stderr"     /* the path of a batch job's error file */
#define JOB_FILE_SURVEYS "surveys"   /* there once all listings are made, for its other nodes */
#define JOB_FILE_USERS "users"       /* locked by the processes of a `millrace run` */
#define JOB_FILE_LOCK "lock"         /* locked by its owner */
