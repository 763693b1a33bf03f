/* One try at one request: the exchange with the server, and what its answer means. */
#pragma once

#include <sys/socket.h>

#include "base/libcurl.h"
#include "store/s3_client.h"

/* Set the first group, and leave the rest zeroed. */
struct s3_attempt {
    const struct s3_request *request;
    struct s3_answer *answer;
    const char *host;   /* for messages */
    int64_t timeout_ms; /* on a transfer that stands still; 0: the default */
    CURL *curl;         /* lent, and left ready for another request */

    bool may_repeat; /* after a failure: another try might do better */

    struct buffer body;
    int64_t sent;
    size_t received;
    bool has_head;  /* the answer's headers have all arrived */
    bool is_framed; /* they say how its body ends */
    bool was_barred;
    char problem[CURL_ERROR_SIZE];
};

/* `headers` are signed already. Fails with the codes of s3_call(). */
int s3_attempt_run(struct s3_attempt *attempt, const char *url, const struct strings *headers,
                   struct error *err);

/* Whether clouds keep their metadata services there. No attempt connects to one. */
bool s3_is_metadata_address(const struct sockaddr *address);
