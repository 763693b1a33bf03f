/* S3's answers, which are shallow XML. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* The root's children as an object: one that has only text is a string, and those with children
 * are arrays of such objects. The root's own name is under "". */
json_t *s3_xml_parse(const struct buffer *text, struct error *err);
