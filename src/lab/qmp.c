#include "lab/qmp.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/passing.h"
#include "base/text.h"
#include "lab/detach.h"

struct monitor {
    int fd;
    char status[32]; /* from the last answer */
};

static void monitor_close(struct monitor *monitor)
{
    close_fd(&monitor->fd);
}

#define AUTO_MONITOR __attribute__((cleanup(monitor_close))) struct monitor

static int send_command(int fd, const char *text, int passed, struct error *err)
{
    struct iovec part = {(char *)text, strlen(text)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (passing_send(fd, message, &passed, passed >= 0) < 0)
        return error_sys(err, "cannot talk to QEMU");
    return 0;
}

static json_t *receive(int fd, struct error *err)
{
    AUTO_BUFFER line = {0};
    for (char byte = 0; byte != '\n'; buffer_add(&line, &byte, 1))
        if (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) != 1)
            return (void)error_set(err, EIO, "QEMU has ended, or does not answer"), NULL;
    return json_parse(&line, err);
}

static int execute(struct monitor *monitor, const char *name, const char *arguments, int passed,
                   struct error *err)
{
    AUTO_FREE char *text =
        text_format(err, "{\"execute\": \"%s\", \"arguments\": {%s}}\n", name, arguments);
    if (!text || send_command(monitor->fd, text, passed, err) < 0)
        return -1;
    for (;;) {
        json_auto_t *answer = receive(monitor->fd, err);
        if (!answer)
            return -1;
        const json_t *failure = json_object_get(answer, "error");
        const json_t *result = json_object_get(answer, "return");
        if (failure)
            return error_set(err, EIO, "QEMU's %s: %s", name, json_text_at(failure, "desc"));
        if (!result)
            continue;
        snprintf(monitor->status, sizeof(monitor->status), "%s", json_text_at(result, "status"));
        return 0;
    }
}

static int monitor_open(struct monitor *monitor, const struct place *place, const char *node,
                        struct error *err)
{
    AUTO_FREE char *name = text_format(err, "%s.qmp", node);
    AUTO_FREE char *fault = text_format(err, "%s.fault", node);
    if (!name || !fault)
        return -1;
    while ((monitor->fd = local_connect(place->dir, name, err)) < 0) {
        if (file_exists(place->dir, fault) || (err->code != ENOENT && err->code != ECONNREFUSED))
            return -1;
        clock_sleep_ms(5);
    }
    setsockopt(monitor->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 120},
               sizeof(struct timeval));
    return execute(monitor, "qmp_capabilities", "", -1, err);
}

static int migrate(struct monitor *monitor, const char *command, int state, struct error *err)
{
    if (execute(monitor, "migrate-set-capabilities",
                "\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true}]", -1,
                err) < 0 ||
        execute(monitor, "getfd", "\"fdname\": \"state\"", state, err) < 0 ||
        execute(monitor, command, "\"uri\": \"fd:state\"", -1, err) < 0)
        return -1;
    while (execute(monitor, "query-migrate", "", -1, err) == 0) {
        if (strcmp(monitor->status, "completed") == 0)
            return 0;
        if (strcmp(monitor->status, "failed") == 0)
            return error_set(err, EIO, "QEMU's %s has failed", command);
        clock_sleep_ms(5);
    }
    return -1;
}

int qmp_pause(const struct place *place, const char *node, struct error *err)
{
    AUTO_MONITOR monitor = {.fd = -1};
    return monitor_open(&monitor, place, node, err) < 0 ? -1
                                                        : execute(&monitor, "stop", "", -1, err);
}

int qmp_save(const struct place *place, const char *node, int state, struct error *err)
{
    AUTO_MONITOR monitor = {.fd = -1};
    return monitor_open(&monitor, place, node, err) < 0 ? -1
                                                        : migrate(&monitor, "migrate", state, err);
}

int qmp_load(const struct place *place, const char *node, int state, struct error *err)
{
    AUTO_MONITOR monitor = {.fd = -1};
    if (monitor_open(&monitor, place, node, err) < 0 ||
        migrate(&monitor, "migrate-incoming", state, err) < 0)
        return -1;
    return execute(&monitor, "cont", "", -1, err);
}
