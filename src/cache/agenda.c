#include "cache/agenda.h"

#define AGENDA_FILE "agenda.json"

const struct field agenda_fields[] = {
    FIELD(agenda, wishes, STRINGS),
    FIELD(agenda, active, TEXT),
    FIELD(agenda, bandwidth, INT),
    {0},
};

void agenda_free(struct agenda *agenda)
{
    fields_free(agenda_fields, agenda);
}

void agenda_load(int root, struct agenda *agenda)
{
    struct error ignored;
    json_auto_t *stored = json_read(root, AGENDA_FILE, &ignored);
    if (!stored || fields_from_json(agenda_fields, stored, agenda, &ignored) < 0)
        agenda_free(agenda);
}

int agenda_save(int root, const struct agenda *agenda, struct error *err)
{
    json_auto_t *stored = fields_to_json(agenda_fields, agenda);
    return json_write(root, AGENDA_FILE, stored, FILE_ATOMIC, err);
}

size_t agenda_rank(const struct agenda *agenda, const struct strings *wishes)
{
    for (size_t i = 0; i < agenda->wishes.count; i++)
        if (strings_contain(wishes, agenda->wishes.items[i]))
            return i;
    return SIZE_MAX;
}
