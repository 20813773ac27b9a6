/* Finite floats as text. */
#pragma once

#include "base/text.h"

/* With the fewest digits that read back as the same double, or float, and never as an integer. */
void text_real(struct text *text, double number, bool is_float);
