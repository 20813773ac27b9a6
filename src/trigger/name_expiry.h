/* Keeps the memory of an in-memory trace's reader from growing, however long it reads. */
#pragma once

#include "ctf/read/reader.h"

/* Makes `reader` forget the names of the threads and processes that have ended. */
void expire_ended_names(struct reader *reader);
