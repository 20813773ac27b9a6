/* What this machine and user can trace. Each thing is found out by trying it. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum verdict { VERDICT_OK, VERDICT_LIMITED, VERDICT_MISSING };

struct finding {
	const char *name;
	enum verdict verdict;
	char *detail; /* for what is not fine, the cause and the remedy */
};

struct checkup {
	struct finding *items;
	size_t count;
};

void checkup_run(struct checkup *ret);
void checkup_destroy(struct checkup *checkup);
