#include "policy/vet.h"

#include "policy/policy.h"

int vet_policies(const struct config *config, const struct reporter *log, struct error *err)
{
    AUTO(policies) policies = policies_load(config, NULL, log, log, err);
    return policies ? 0 : -1;
}
