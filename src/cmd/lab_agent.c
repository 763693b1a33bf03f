/* millrace-lab-agent: the first process of millrace-lab's guests. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "lab/guest.h"

int main(void)
{
    struct error err;
    if (getpid() != 1 || (!getenv("lab_node") && !getenv("lab_probe"))) {
        fputs("millrace-lab-agent runs only in the guests that millrace-lab starts\n", stderr);
        return 2;
    }
    if (getenv("lab_probe")) {
        dprintf(STDOUT_FILENO, "millrace-lab-agent: booted\n");
    } else {
        int port = guest_boot(&err);
        if (port >= 0)
            agent_serve(port, &err);
        dprintf(STDERR_FILENO, "millrace-lab-agent: %s\n", err.text);
    }
    /* Lets the console drain. QEMU then ends rather than reboots. */
    usleep(200000);
    return reboot(RB_AUTOBOOT);
}
