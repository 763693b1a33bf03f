/* check_munge(), and what a refusal of credentials means. */
#include <munge.h>
#include <string.h>

#include "doctor/checks.h"
#include "net/auth.h"

void check_munge(struct doctor *doctor)
{
    struct error err;
    struct claim claim;
    const char *socket = doctor->config->munge.socket;
    AUTO(seal) seal = seal_response("", &err);
    AUTO_FREE char *credential = seal ? seal_sign(seal, socket, &err) : NULL;
    if (!credential || claim_read(credential, socket, &claim, &err) < 0)
        doctor_fix(doctor_cause(doctor_say(doctor, "munge", GRADE_PROBLEM,
                                           "munged does not work on this host"),
                                err.text),
                   "start munged, or set munge { socket } to its socket");
    doctor_approve(doctor, "munge", "munged works on this host");
}

/* Another host's refusal comes with one HTTP status whatever its cause, so only its words tell. */
const char *doctor_fix_for_munge(const char *complaint)
{
    if (strstr(complaint, munge_strerror(EMUNGE_CRED_REWOUND)) ||
        strstr(complaint, munge_strerror(EMUNGE_CRED_EXPIRED)))
        return "the clocks differ by minutes; run chronyd or ntpd on both hosts";
    if (strstr(complaint, munge_strerror(EMUNGE_CRED_INVALID)))
        return "the MUNGE keys differ; copy munge.key to both hosts, and restart munged";
    return strstr(complaint, "MUNGE") ? "see that munged runs on both hosts" : NULL;
}
