/* Sixteen hexadecimal digits, for names that must not collide. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct token {
    char text[17];
};

struct token token_from(uint64_t number);
struct token token_random(void);
