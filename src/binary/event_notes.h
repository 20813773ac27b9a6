/* The events that programs declare, read from the ELF notes that weft.h leaves. */
#pragma once

#include "base/error.h"
#include "event/type.h"

struct declared {
	struct event_type type; /* first, so that a type leads to its entry */
	char *declaration;
	char *object;
};

/* All zeros is empty. A declaration is listed once for each object that has it. */
struct declared_list {
	struct declared **items;
	size_t count;
};

void declared_list_destroy(struct declared_list *list);
/* By name, and then by object. */
void declared_list_sort(struct declared_list *list);

struct error *notes_read_file(struct declared_list *list, const char *path);
/* Reads the program and all the libraries that a process has loaded now, and what it has defined at
 * run time. */
struct error *notes_read_process(struct declared_list *list, uint32_t pid);
