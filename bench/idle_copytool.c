/* A copytool that moves nothing and says that all went well, to show what Lustre itself costs.
 * It LOSES the data of every file that it serves, so it serves only the archive id 31.
 *
 *   idle-copytool MOUNT */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "copytool/copytool.h"

static void serve(void *unused, const struct lustre *lustre, struct lustre_action *action)
{
    struct error err;
    bool has_failed = action->verb != LUSTRE_CANCEL && lustre_action_begin(action, NULL, &err) < 0;
    lustre_action_end(action, has_failed ? err.code : 0, false, &err);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: idle-copytool MOUNT\n", stderr);
        return 2;
    }
    struct error err;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    const struct copytool_plan plan = {argv[1],       (int[]){31},   1, .must_start = true,
                                       .threads = 64, .serve = serve};
    AUTO(copytool) copytool = copytool_start(&plan, &err);
    if (!copytool) {
        fprintf(stderr, "idle-copytool: %s\n", err.text);
        return 1;
    }
    return sigwait(&signals, &(int){0});
}
