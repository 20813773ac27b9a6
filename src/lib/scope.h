/* Decides whether this process is in a session's scope. */
#pragma once

#include "shm/board.h"

/* The posting may change meanwhile. The answer is then worthless, but nothing is read outside it.
 */
bool scope_includes_self(const struct posting *posting);
