/* Prints floating-point numbers exactly, and the common ones faster than printf() does. */
#pragma once

#include "base/text.h"

/*
 * Appends a finite `number` with the fewest digits that read back as the same double, or as the
 * same float if `is_float`. The result always has a decimal point or an exponent.
 */
void text_float(struct text *text, double number, bool is_float);
