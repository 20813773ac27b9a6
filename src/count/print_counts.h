/* Counts as a table, or as a line of JSON for each row. Of several runs, they are the means. */
#pragma once

#include "count/counts.h"

void counts_print(struct text *out, const struct counts *counts);
/* more is any members that each line should have besides, each after a comma. */
void counts_print_json(struct text *out, const struct counts *counts, const char *more);
