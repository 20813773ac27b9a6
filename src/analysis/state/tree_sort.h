/*
 * Sorts the nodes of call trees by thread, and within a thread by their beginnings.
 *
 * Whenever 16 MiB of nodes have collected, they are sorted and written to a temporary file as one
 * run. Reading merges the runs, and needs 16 KiB of memory for each. The file has no name, so it
 * is gone when the process ends.
 */
#pragma once

#include "analysis/state/tree_node.h"
#include "base/error.h"

struct tree_sort;

struct tree_sort *tree_sort_create(void);
void tree_sort_destroy(struct tree_sort *sort);

/* Adds a copy of `node`, whose text is at `text`. All nodes must be added before any is read. */
void tree_sort_add(struct tree_sort *sort, const struct tree_node *node, const char *text);
/* Goes to the first node. Call this before each reading of the nodes. */
void tree_sort_rewind(struct tree_sort *sort);
/* Returns the next node, which is valid until the next call, or NULL at the end or on failure. */
const struct tree_node *tree_sort_next(struct tree_sort *sort);

/* Returns whether the temporary file has failed. The sort then takes and returns no more nodes. */
bool tree_sort_has_failed(const struct tree_sort *sort);
/* Returns the reason for that failure, or NULL. */
struct error *tree_sort_check(const struct tree_sort *sort);
