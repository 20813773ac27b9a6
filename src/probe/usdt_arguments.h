/* A marker's arguments, which its note gives as an assembler's operands. */
#pragma once

#include "probe/fetches.h"

/* Adds arg1 onwards. One that cannot be read, such as a float in a register, is always marked so.
 */
void marker_describe_arguments(const struct fetch_place *place, struct kernel_event *event);
