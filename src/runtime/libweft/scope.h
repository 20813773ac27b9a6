/* Decides whether this process is in a session's scope. */
#pragma once

#include "runtime/shm/control_page.h"

enum scope_verdict { OUT_OF_SCOPE, IN_SCOPE, SCOPE_UNKNOWN };

/* The posting may change meanwhile. The answer is then worthless, but nothing is read outside it.
 */
enum scope_verdict scope_check_self(const struct recorder_desc *desc);
