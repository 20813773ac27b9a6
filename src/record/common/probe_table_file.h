/*
 * The file that holds a recorder's probe table, for the agents in a COMMAND and for `weft recover`.
 * It is weft-UID/probes-RECORDER/SECRET in the run directory. The table has code from the probed
 * files, and root's COMMAND may change its user, so only those who are told the name can read it.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Writes the file. Sets `*ret_path` to its path within the run directory, which the caller frees.
 */
struct error *probe_table_file_write(uint64_t recorder_id, const struct text *table,
				     char **ret_path);

/* Reads the table of one of this user's recorders into `ret`. Returns false if it has none. */
bool probe_table_file_read(uint64_t recorder_id, struct text *ret);

/* Removes the recorder's file from the user directory `directory_fd`, if it is there. */
void probe_table_file_remove(int directory_fd, uint64_t recorder_id);
