#include "lab/ether.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <string.h>

enum { QUEUE_BYTES = 8 << 20 };

static void forward(struct ether *ether, size_t from, const char *packet, size_t length)
{
    static const unsigned char prefix[] = {0x52, 0x54, 0x00, 0x4d, 0x52};
    const unsigned char *destination = (const unsigned char *)packet + sizeof(uint32_t);
    bool is_known = memcmp(destination, prefix, sizeof(prefix)) == 0;
    for (size_t to = 0; to < ether->count; to++) {
        struct link *port = &ether->ports[to];
        if (to != from && port->fd >= 0 && !ether->is_cut[to] && port->out.length < QUEUE_BYTES &&
            (!is_known || destination[sizeof(prefix)] == to))
            buffer_add(&port->out, packet, length);
    }
}

void ether_receive(struct ether *ether, size_t port)
{
    struct link *link = &ether->ports[port];
    if (!link_read(link))
        link_close(link);
    for (uint32_t length; link->in.length - link->taken >= sizeof(length);) {
        const char *packet = link->in.data + link->taken;
        memcpy(&length, packet, sizeof(length));
        size_t whole = sizeof(length) + ntohl(length);
        if (link->in.length - link->taken < whole)
            break;
        if (!ether->is_cut[port] && ntohl(length) >= ETHER_HDR_LEN)
            forward(ether, port, packet, whole);
        link->taken += whole;
    }
}
