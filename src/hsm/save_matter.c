#include "hsm/save_matter.h"

#include <string.h>

#include "hsm/commit.h"
#include "move/attrs.h"

int matter_record(struct matter *matter, bool is_new, struct error *err)
{
    if (saver_only_looks(matter->saver))
        return saver_want(matter->saver, matter->seen, NULL, err);
    matter->saver->totals->updated++;
    HOLD(&matter->archive->lock);
    return names_record(matter->archive, matter->seen->parent, matter->name.text, &matter->node,
                        is_new, err);
}

bool matter_kept_its_name(const struct matter *matter)
{
    return name_stands(&matter->name, LATEST) && matter->name.node == matter->same.node.id;
}

static void make_node(struct matter *matter, const struct entry *entry)
{
    matter->node = (struct node){.file = fs_id_show(matter->seen->id),
                                 .entry = *entry,
                                 .ctime = entry_time_ns(entry->ctime),
                                 .xattrs = matter->xattrs};
}

int matter_describe(struct matter *matter, int fd, const struct entry *entry, struct error *err)
{
    if (attrs_read(fd, attrs_own_scope(), &matter->xattrs, err) < 0)
        return -1;
    make_node(matter, entry);
    return 0;
}

int matter_describe_read(struct matter *matter, const struct reading *reading, struct error *err)
{
    if (reading_describe(reading, &matter->xattrs, err) < 0)
        return -1;
    make_node(matter, &reading->entry);
    matter->node.ctime = reading->has_writer ? 0 : matter->node.ctime;
    return 0;
}

bool saver_must_tie(const struct saver *saver, const struct sighting *seen)
{
    return saver->copies && saver->copies->is_required && S_ISREG(seen->entry.mode);
}

void matter_choose_file(struct matter *matter, struct hex128 version)
{
    bool is_same = matter_kept_its_name(matter) || matter->node.entry.nlink > 1 ||
                   strcmp(version.text, matter->same.node.version.text) == 0;
    matter->node.id = is_same ? matter->same.node.id : 0;
    matter->node.version = version;
}

int matter_record_copy(struct matter *matter, const struct version *version, struct error *err)
{
    matter->saver->totals->copied++;
    HOLD(&matter->archive->lock);
    if (commit_add_version(matter->archive, version, err) < 0)
        return -1;
    return names_record(matter->archive, matter->seen->parent, matter->name.text, &matter->node,
                        true, err);
}

bool matter_is_recorded(const struct matter *matter)
{
    const struct node *was = &matter->same.node;
    const struct node *is = &matter->node;
    return matter_kept_its_name(matter) && strcmp(was->version.text, is->version.text) == 0 &&
           entry_looks_same(&was->entry, &is->entry) && was->entry.mode == is->entry.mode &&
           was->entry.uid == is->entry.uid && was->entry.gid == is->entry.gid &&
           was->entry.nlink == is->entry.nlink && was->xattrs.length == is->xattrs.length &&
           memcmp(buffer_text(&was->xattrs), buffer_text(&is->xattrs), is->xattrs.length) == 0;
}
