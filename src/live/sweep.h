#pragma once

#include "ctf/reader.h"

/* Has a reader that is fed drop the names of the threads and processes that have ended. */
void sweep_names(struct reader *reader);
