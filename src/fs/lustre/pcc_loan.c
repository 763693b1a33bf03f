#include "fs/lustre/pcc_loan.h"

#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/pcc.h"

#define ATTRIBUTE "trusted.millrace.pcc"

enum { FORMAT = 1, TEXT_BYTES = 32 + HOST_NAME_MAX };

static bool take_id(char **rest, uint32_t *id)
{
    int64_t number = 0;
    bool is_number = *rest && text_to_number(strsep(rest, " "), UINT32_MAX, &number);
    *id = (uint32_t)number;
    return is_number && number > 0;
}

int pcc_loan_read(int fd, struct pcc_loan *loan, struct error *err)
{
    char text[TEXT_BYTES + 1] = {0};
    char *rest = text;
    uint32_t format;
    if (getxattr(path_of_fd(fd).text, ATTRIBUTE, text, TEXT_BYTES) < 0 && errno != ERANGE)
        return errno == ENODATA ? 0 : error_sys(err, "cannot read its " ATTRIBUTE);
    if (!take_id(&rest, &format) || format != FORMAT || !take_id(&rest, &loan->home_id) ||
        !take_id(&rest, &loan->rwid) || !rest || strlen(rest) >= sizeof(loan->host))
        return error_set(err, EPROTO, "its " ATTRIBUTE " is damaged, or from a later millrace");
    memcpy(loan->host, rest, strlen(rest) + 1);
    return 1;
}

/* Lustre checks the data version before a release, so this cannot make a changed file releasable.
 */
static void undo(int fd, const struct pcc_loan *loan)
{
    struct error ignored;
    struct lustre_state state;
    if (lustre_state_get(fd, &state, &ignored) == 0 && !(state.flags & LUSTRE_RELEASED) &&
        lustre_state_change(fd, 0, LUSTRE_DIRTY, loan->home_id, &ignored) == 0)
        pcc_loan_forget(fd, &ignored);
}

int pcc_loan_begin(int fd, const struct pcc_loan *loan, struct error *err)
{
    char text[TEXT_BYTES];
    snprintf(text, sizeof(text), "%d %" PRIu32 " %" PRIu32 " %s", FORMAT, loan->home_id, loan->rwid,
             loan->host);
    if (io_set_attribute(fd, ATTRIBUTE, text, strlen(text)) < 0)
        return error_sys(err, "cannot write its " ATTRIBUTE);
    if (lustre_state_change(fd, LUSTRE_DIRTY, 0, loan->rwid, err) == 0 &&
        pcc_attach_leased(fd, loan->rwid, err) == 0)
        return 0;
    /* Whoever broke the lease may be writing. */
    if (err->code != EBUSY && err->code != ESTALE)
        undo(fd, loan);
    return -1;
}

static int give_back(int fd, uint32_t flags, uint32_t home_id, struct error *err)
{
    if (lustre_state_change(fd, LUSTRE_EXISTS | flags, 0, home_id, err) < 0)
        return -1;
    return io_sync(fd) < 0 ? error_sys(err, "cannot sync it") : 0;
}

int pcc_loan_end(int fd, uint32_t home_id, struct error *err)
{
    return give_back(fd, LUSTRE_DIRTY, home_id, err);
}

int pcc_loan_void(int fd, uint32_t home_id, struct error *err)
{
    struct lustre_state state;
    if (give_back(fd, 0, home_id, err) < 0 || lustre_state_get(fd, &state, err) < 0)
        return -1;
    /* A restore got in first, and it was the cache's. */
    return state.flags & LUSTRE_RELEASED ? 0 : pcc_loan_end(fd, home_id, err);
}

int pcc_loan_forget(int fd, struct error *err)
{
    return io_set_attribute(fd, ATTRIBUTE, NULL, 0) < 0 && errno != ENODATA
               ? error_sys(err, "cannot remove its " ATTRIBUTE)
               : 0;
}
