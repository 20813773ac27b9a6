/* Decides whether this process is in a session's scope. */
#pragma once

#include "runtime/shm/control_page.h"

enum scope_verdict { OUTSIDE, INSIDE, UNSURE };

/* The posting may change meanwhile. The answer is then worthless, but nothing is read outside it.
 */
enum scope_verdict scope_judge_self(const struct recorder_desc *desc);
