/* lustre-double DIR MOUNT MOUNT */
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "double.h"

int this_mount;

static void answer(fuse_req_t req, fuse_ino_t id, unsigned command, void *address,
                   struct fuse_file_info *file, unsigned flags, const void *in, size_t in_size,
                   size_t out_size)
{
    const struct handler *tables[] = {node_handlers, hsm_handlers, changelog_handlers,
                                      pcc_handlers};
    struct caller caller = {fuse_req_ctx(req), node_of(id)};
    struct call call;
    int code = ENOTTY;
    for (size_t i = 0; i < COUNT_OF(tables) && command == DOUBLE_CALL; i++)
        for (const struct handler *at = tables[i]; at->name; at++)
            if (strcmp(at->name, in) == 0)
                code = at->run(&caller, memcpy(&call, in, sizeof(call)));
    if (code)
        fuse_reply_err(req, code);
    else
        fuse_reply_ioctl(req, 0, &call, sizeof(call));
}

static void agree(void *unused, struct fuse_conn_info *connection)
{
    connection->want |= FUSE_CAP_POSIX_ACL;
    connection->want &= ~(unsigned)(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV);
}

int main(int argc, char **argv)
{
    struct fuse_lowlevel_ops ops = {.init = agree, .ioctl = answer};
    struct fuse_session *sessions[MOUNTS];
    struct pollfd ready[MOUNTS];
    struct fuse_buf request = {0};
    struct rlimit files;
    if (argc != 2 + MOUNTS || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return 2;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    umask(0);
    names_start(&ops, argv[1]);
    data_start(&ops);
    for (int i = 0; i < MOUNTS; i++) {
        char options[] = "-oallow_other,default_permissions,suid,subtype=lustre";
        struct fuse_args args = FUSE_ARGS_INIT(2, ((char *[]){argv[0], options}));
        sessions[i] = fuse_session_new(&args, &ops, sizeof(ops), NULL);
        if (!sessions[i] || fuse_session_mount(sessions[i], argv[2 + i]) != 0)
            return 1;
        ready[i] = (struct pollfd){.fd = fuse_session_fd(sessions[i]), .events = POLLIN};
        /* A request is withdrawn if its process is killed. */
        fcntl(ready[i].fd, F_SETFL, O_NONBLOCK);
    }
    while (poll(ready, MOUNTS, 500) >= 0 && !fuse_session_exited(sessions[0])) {
        for (this_mount = 0; this_mount < MOUNTS; this_mount++) {
            struct fuse_session *session = sessions[this_mount];
            if (ready[this_mount].revents && fuse_session_receive_buf(session, &request) > 0)
                fuse_session_process_buf(session, &request);
        }
        this_mount = 0;
        hsm_dispatch();
    }
    return 0;
}
