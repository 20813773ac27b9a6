/*
 * Lists what must be written to make a module's code match its probes. The list comes from
 * comparing the two, so it is right however far an earlier writer got before it was killed.
 */
#pragma once

#include "runtime/agent/module.h"

/* An array that grows. A zeroed one is empty. */
struct byte_list {
	char *data;
	size_t size;
	size_t capacity;
};

/* The struct code_write and struct code_move items of one round of patching. */
struct code_changes {
	struct byte_list writes;
	struct byte_list moves;
	bool lacks_memory; /* the lists are incomplete, and must not be used */
};

/* Empties the lists, and frees their memory. */
void code_changes_clear(struct code_changes *changes);

/* Appends the changes that patch the module's wanted windows, and restore the others. */
void code_changes_add(struct code_changes *changes, struct module *module,
		      struct code_memory *memory);
