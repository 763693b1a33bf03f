/* What the cache must know of QEMU. */
#pragma once

#include "base/buffer.h"

/* Appends what identifies the installed program and its machine, since a snapshot suits no other.
 */
int qemu_identify(struct buffer *out, struct error *err);
/* Whether the kernel in this directory reaches its first process under KVM. */
bool qemu_boots_with_kvm(const char *kernel);
