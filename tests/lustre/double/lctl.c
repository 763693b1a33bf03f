/* The stand-in for lctl. */
#include <fnmatch.h>

#include "command.h"

struct parameter {
    const char *service, *name;
    int (*show)(uint64_t mdt, enum setting setting);
    enum setting setting; /* SETTINGS if it can only be read */
};

static const char *const controls[] = {"stopped", "enabled", "disabled"};

static int show_setting(uint64_t mdt, enum setting setting)
{
    struct call call = {"setting", {mdt, setting}, ""};
    int result = double_call_at(NULL, &call);
    if (setting == CONTROL)
        puts(controls[result ? STOPPED : call.number[0]]);
    else
        printf("%lu\n", call.number[0]);
    return result;
}

static int show_agents(uint64_t mdt, enum setting unused)
{
    for (uint64_t mount = 0; mount < 2; mount++) {
        struct call call = {"agents", {mount}, ""};
        if (double_call_at(NULL, &call) < 0)
            continue;
        printf("uuid=mount-%lu archive_id=%s", mount, call.number[0] ? "" : "ANY");
        for (uint64_t i = 1; i <= call.number[0]; i++)
            printf("%s%lu", i > 1 ? "," : "", call.number[i]);
        puts(" requests=[]");
    }
    return 0;
}

/* Unlike Lustre, it forgets those that have ended. */
static int list_actions(uint64_t mdt, bool only_running)
{
    for (uint64_t skip = 0;; skip++) {
        struct call call = {"actions", {mdt, skip}, ""};
        if (double_call_at(NULL, &call) < 0)
            return 0;
        if (call.number[4] || !only_running)
            printf("fid=[" FID_FORMAT
                   "] compound/cookie=0x0/%#lx action=%s archive#=%lu status=%s\n",
                   FID_PARTS(fid_of(call.number[0])), call.number[1], verb_name(call.number[2]),
                   call.number[3], call.number[4] ? "STARTED" : "WAITING");
    }
}

static int show_actions(uint64_t mdt, enum setting unused)
{
    return list_actions(mdt, false);
}

static int show_running(uint64_t mdt, enum setting unused)
{
    return list_actions(mdt, true);
}

static int show_users(uint64_t mdt, enum setting unused)
{
    struct call call = {"users", {mdt}, ""};
    int result = double_call_at(NULL, &call);
    fputs(call.text, stdout);
    return result;
}

static const struct parameter parameters[] = {
    {"mdt", "hsm_control", show_setting, CONTROL},
    {"mdt", "hsm.max_requests", show_setting, MAX_REQUESTS},
    {"mdt", "hsm.active_request_timeout", show_setting, TIMEOUT},
    {"mdt", "hsm.default_archive_id", show_setting, DEFAULT_ID},
    {"mdt", "hsm.grace_delay", show_setting, GRACE},
    {"mdt", "hsm.loop_period", show_setting, LOOP},
    {"mdt", "hsm.agents", show_agents, SETTINGS},
    {"mdt", "hsm.actions", show_actions, SETTINGS},
    {"mdt", "hsm.active_requests", show_running, SETTINGS},
    {"mdd", "changelog_users", show_users, SETTINGS},
};

static int change(uint64_t mdt, enum setting setting, const char *value)
{
    uint64_t number = strtoull(value, NULL, 10);
    if (setting == CONTROL) {
        number = strcmp(value, "enabled") == 0    ? ENABLED
                 : strcmp(value, "disabled") == 0 ? DISABLED
                                                  : STOPPED;
        if (strcmp(value, "purge") == 0)
            return double_call_at(NULL, CALL("purge", mdt, 0));
        if (number == STOPPED &&
            (strcmp(value, "shutdown") != 0 || double_call_at(NULL, CALL("purge", mdt, 1)) < 0))
            return -EINVAL;
    }
    return setting == SETTINGS ? -EACCES
                               : double_call_at(NULL, CALL("setting", mdt, setting, 1, number));
}

/* Sets what `pattern` matches, or with no `value` shows it. */
static int visit(const char *pattern, const char *value, bool shows_name)
{
    int found = 0, result = 0;
    for (size_t i = 0; i < COUNT_OF(parameters) * MDTS && result == 0; i++) {
        const struct parameter *at = &parameters[i / MDTS];
        char name[128];
        snprintf(name, sizeof(name), "%s." FSNAME "-MDT%04zx.%s", at->service, i % MDTS, at->name);
        if (fnmatch(pattern, name, 0) != 0)
            continue;
        found++;
        if (shows_name)
            printf("%s=%s%s", name, value ?: "", value || at->setting == SETTINGS ? "\n" : "");
        result = value ? change(i % MDTS, at->setting, value) : at->show(i % MDTS, at->setting);
    }
    return found ? result : refuse(pattern);
}

static int each_parameter(int count, char **words)
{
    bool shows_name = count < 2 || strcmp(words[1], "-n") != 0;
    int result = 0;
    for (int i = shows_name ? 1 : 2; i < count && result == 0; i++) {
        char *value = words[i];
        const char *pattern = strsep(&value, "=");
        if (strcmp(pattern, "version") == 0)
            printf("%s2.17.0\n", shows_name ? "version=" : "");
        else
            result = !value == (*words[0] == 'g') ? visit(pattern, value, shows_name) : -EINVAL;
    }
    return result;
}

/* --device MDT changelog_register [-n], or changelog_deregister USER */
static int on_device(int count, char **words)
{
    int mdt = count < 3 ? -1 : double_mdt(words[1]);
    struct call call = {"add_user", {(uint64_t)mdt}, ""};
    if (mdt < 0)
        return -EINVAL;
    if (count == 4 && strcmp(words[2], "changelog_deregister") == 0)
        return double_call_at(NULL,
                              CALL("clear", (uint64_t)mdt,
                                   strtoull(words[3] + strspn(words[3], "cl"), NULL, 10), 0, 1));
    if (strcmp(words[2], "changelog_register") != 0 ||
        (count > 3 && strcmp(words[count - 1], "-n") != 0))
        return refuse(words[count - 1]);
    int result = double_call_at(NULL, &call);
    if (count > 3)
        printf("cl%lu\n", call.number[0]);
    else
        printf("%s: Registered changelog userid 'cl%lu'\n", words[1], call.number[0]);
    return result;
}

static uint64_t value_of(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* pcc add MOUNT DIR -p 'RULE KEY=VALUE...', del MOUNT DIR, clear MOUNT, or list MOUNT */
static int on_pcc(int count, char **words)
{
    struct call call = {.name = "drop_backend"};
    const char *keys = words[count - 1];
    if (count == 3 && strcmp(words[1], "list") == 0)
        return llapi_pccdev_get(words[2]);
    if (count == 6 && strcmp(words[1], "add") == 0)
        call = (struct call){"add_backend",
                             {value_of(keys, "rwid="), value_of(keys, "roid="),
                              value_of(keys, "rwpcc=") | value_of(keys, "pccrw="),
                              value_of(keys, "ropcc=") | value_of(keys, "pccro=")},
                             ""};
    else if (count < 3 || count > 4 || strcmp(words[1], count == 3 ? "clear" : "del") != 0)
        return refuse(keys);
    snprintf(call.text, sizeof(call.text), "%s", words[3] ?: "");
    return double_call_at(words[2], &call);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"get_param", each_parameter},
        {"set_param", each_parameter},
        {"--device", on_device},
        {"pcc", on_pcc},
        {0},
    };
    return conclude(dispatch(commands, argc - 1, argv + 1), argv[1]);
}
