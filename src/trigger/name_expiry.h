/* Keeps the memory of a reader that is fed flat, however long it reads. */
#pragma once

#include "ctf/read/reader.h"

/* Has it drop the names of the threads and processes that have ended. */
void expire_ended_names(struct reader *reader);
