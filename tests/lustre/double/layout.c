/* Plain layouts, as the attribute lustre.lov has them. They say nothing of where the data is. */
#include "double.h"
#include "fs/lustre/layout_api.h"

enum { RAID0 = 1, DEFAULT_STRIPE_SIZE = 4 << 20 };

static void settle(struct node *node, struct striping wanted)
{
    static uint16_t turn;
    node->striping = (struct striping){wanted.size ?: DEFAULT_STRIPE_SIZE,
                                       wanted.count > OSTS ? OSTS : wanted.count ?: 1,
                                       wanted.count && wanted.first < OSTS ? wanted.first : turn++ % OSTS};
}

void layout_give(struct node *node)
{
    if (node->striping.count == 0)
        settle(node, node->links ? node->links->parent->striping : (struct striping){0});
}

/* A file that has objects keeps them, and no error says so. */
int layout_set(struct node *node, const char *value, size_t size)
{
    struct llapi_striping head;
    if (size < sizeof(head))
        return ERANGE;
    memcpy(&head, value, sizeof(head));
    if (head.magic != LLAPI_LAYOUT_PLAIN)
        return EINVAL;
    struct striping wanted = {head.stripe_size, head.stripe_count ?: 1, head.generation};
    if (node->data < 0)
        node->striping = wanted;
    else if (node->striping.count == 0)
        settle(node, wanted);
    return 0;
}

ssize_t layout_get(const struct node *node, char *value)
{
    const struct striping *own = &node->striping;
    bool is_released = node->flags & LUSTRE_RELEASED;
    struct llapi_striping head = {LLAPI_LAYOUT_PLAIN,
                                  RAID0 | (is_released ? LLAPI_PATTERN_RELEASED : 0),
                                  {fid_of(node->ino).object, fid_of(node->ino).sequence},
                                  own->size,
                                  own->count,
                                  node->data < 0 ? own->first : 0};
    char *end = mempcpy(value, &head, sizeof(head));
    for (uint32_t i = 0; i < own->count && !is_released && node->data >= 0; i++) {
        struct llapi_object object = {{node->ino}, 0, (own->first + i) % OSTS};
        end = mempcpy(end, &object, sizeof(object));
    }
    errno = ENODATA;
    return own->count ? end - value : -1;
}
