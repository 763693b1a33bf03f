#include "store/s3_account.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/json.h"
#include "base/text.h"
#include "base/user.h"
#include "store/site.h"

enum { COMMAND_TIMEOUT_MS = 60 * 1000 };

enum aws_file { CREDENTIALS, CONFIG };

void s3_keys_free(struct s3_keys *keys)
{
    free(keys->id);
    free(keys->secret);
    free(keys->token);
    *keys = (struct s3_keys){0};
}

int64_t s3_parse_time(const char *text)
{
    struct tm moment = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &moment);
    if (!rest)
        return 0;
    return timegm(&moment) -
           (strptime(rest + strspn(rest, ".0123456789"), "%z", &zone) ? zone.tm_gmtoff : 0);
}

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static const char *profile_of(const struct archive_config *config)
{
    return config->profile ? config->profile : variable("AWS_PROFILE", "default");
}

static char *trim(char *text)
{
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* People put quotes around a key, or a comment after it. A command keeps both. */
static char *bare_value(const char *name, char *text)
{
    if (strcmp(name, "credential_process") == 0)
        return trim(text);
    for (char *at = text; *at; at++)
        if (isblank((unsigned char)*at) && (at[1] == '#' || at[1] == ';') &&
            isspace((unsigned char)at[2]))
            at[1] = '\0';
    text = trim(text);
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int search_lines(struct lines *lines, const char *profile, const char *name, char **value,
                        struct error *err)
{
    bool is_inside = false;
    const char *start;
    for (size_t length; !*value && lines_next(lines, &start, &length);) {
        AUTO_FREE char *copy = text_format(err, "%.*s", (int)length, start);
        if (!copy)
            return -1;
        char *rest = trim(copy);
        bool is_heading = *rest == '[';
        rest += is_heading;
        char *first = trim(strsep(&rest, is_heading ? "]" : "=:"));
        if (is_heading)
            is_inside =
                strcmp(text_starts_with(first, "profile ") ? trim(first + 8) : first, profile) == 0;
        else if (is_inside && rest && strcasecmp(first, name) == 0 && *trim(rest))
            return text_replace(value, bare_value(name, rest), err);
    }
    return 0;
}

/* Fills *value from the profile, unless it is filled already or the file does not have it. */
static int look_up(const struct archive_config *config, enum aws_file which, const char *name,
                   char **value, struct error *err)
{
    AUTO_BUFFER text = {0};
    struct lines lines;
    /* A service has no HOME. */
    AUTO_FREE char *home = user_home(geteuid(), err);
    AUTO_FREE char *usual = home ? text_format(err, "%s/.aws/%s", variable("HOME", home),
                                               which == CONFIG ? "config" : "credentials")
                                 : NULL;
    if (*value || !usual)
        return usual ? 0 : -1;
    const char *file =
        variable(which == CONFIG ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE", usual);
    if (file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, err) < 0)
        return err->code == ENOENT || (err->code == EACCES && which == CONFIG) ? 0 : -1;
    if (lines_begin(&lines, buffer_text(&text), text.length, err) < 0)
        return error_wrap(err, "%s", file);
    return search_lines(&lines, profile_of(config), name, value, err);
}

static int fill_keys(struct s3_keys *keys, const char *id, const char *secret, const char *token,
                     struct error *err)
{
    if (text_replace(&keys->id, id, err) < 0 || text_replace(&keys->secret, secret, err) < 0)
        return -1;
    return text_replace(&keys->token, *token ? token : NULL, err);
}

static int ask_command(const char *setting, const char *command, struct s3_keys *keys,
                       struct error *err)
{
    AUTO_FD int output = -1;
    AUTO_BUFFER text = {0};
    struct site_call call = {setting, command, .timeout_ms = COMMAND_TIMEOUT_MS, .output = &output};
    if (site_run(&call, err) < 0 || file_read_fd(output, LIMIT_CONFIG_BYTES, &text, err) < 0)
        return -1;
    /* The parser's message could quote a secret. */
    json_auto_t *answer = json_parse(&text, err);
    if (!*json_text_at(answer, "AccessKeyId") || !*json_text_at(answer, "SecretAccessKey"))
        return error_set(err, EACCES, "%s must print JSON with AccessKeyId and SecretAccessKey",
                         setting);
    keys->expires = s3_parse_time(json_text_at(answer, "Expiration"));
    return fill_keys(keys, json_text_at(answer, "AccessKeyId"),
                     json_text_at(answer, "SecretAccessKey"), json_text_at(answer, "SessionToken"),
                     err);
}

static int find_keys(const struct archive_config *config, struct s3_keys *keys, struct error *err)
{
    if (config->credentials_command)
        return ask_command("credentials_command", config->credentials_command, keys, err);
    const char *id = variable("AWS_ACCESS_KEY_ID", NULL);
    const char *secret = variable("AWS_SECRET_ACCESS_KEY", NULL);
    if (!config->profile && id && secret)
        return fill_keys(keys, id, secret, variable("AWS_SESSION_TOKEN", ""), err);

    AUTO_FREE char *process = NULL;
    for (enum aws_file file = CREDENTIALS; file <= CONFIG; file++) {
        s3_keys_free(keys);
        if (look_up(config, file, "aws_access_key_id", &keys->id, err) < 0 ||
            look_up(config, file, "aws_secret_access_key", &keys->secret, err) < 0 ||
            look_up(config, file, "aws_session_token", &keys->token, err) < 0 ||
            look_up(config, file, "credential_process", &process, err) < 0)
            return -1;
        if (keys->id && keys->secret && (file == CREDENTIALS || !process))
            return 0;
    }
    if (process)
        return ask_command("credential_process", process, keys, err);
    return error_set(err, EACCES,
                     "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                     "add the profile '%s' to ~/.aws/credentials, or set credentials_command",
                     profile_of(config));
}

static int check_header_value(const char *what, const char *value, struct error *err)
{
    for (; value && *value; value++)
        if (!isgraph((unsigned char)*value))
            return error_set(err, EINVAL, "the %s holds a blank or a control character", what);
    return 0;
}

int s3_keys_find(const struct archive_config *config, struct s3_keys *keys, struct error *err)
{
    if (find_keys(config, keys, err) < 0 || check_header_value("access key", keys->id, err) < 0)
        return -1;
    return check_header_value("session token", keys->token, err);
}

int s3_place_find(const struct archive_config *config, char **endpoint, char **region,
                  struct error *err)
{
    const char *named = variable("AWS_ENDPOINT_URL_S3", variable("AWS_ENDPOINT_URL", NULL));
    const char *near = variable("AWS_REGION", variable("AWS_DEFAULT_REGION", NULL));
    if (text_replace(endpoint, config->endpoint ? config->endpoint : named, err) < 0 ||
        text_replace(region, config->region ? config->region : near, err) < 0 ||
        look_up(config, CONFIG, "endpoint_url", endpoint, err) < 0 ||
        look_up(config, CONFIG, "region", region, err) < 0 ||
        (!*region && text_replace(region, "us-east-1", err) < 0))
        return -1;
    if ((*region)[strspn(*region,
                         "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")])
        return error_set(err, EINVAL, "'%s' is not the name of a region", *region);
    return check_header_value("storage class", config->storage_class, err);
}
