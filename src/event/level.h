/* Levels of severity, with LTTng's names and numbers. */
#pragma once

#include "base/error.h"

/* Takes a number, or a name in any case, also with WEFT_ or one of LTTng's prefixes. */
struct error *level_parse(const char *text, int *ret);
const char *level_name(int level);
