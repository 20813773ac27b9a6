/*
 * Adds up what the agents in the traced processes report: where they could not patch, and which
 * execs they saw begin and arrive. An exec that begins and does not arrive has escaped the patches.
 * The counts are exact, while the entries that give the details can be overwritten in their log.
 */
#pragma once

#include "base/map.h"
#include "base/strings.h"
#include "runtime/shm/probe_table.h"

/* A zeroed struct has no reports. */
struct agent_reports {
	uint64_t counts[PATCH_REPORTS];
	uint64_t logged[PATCH_REPORTS];	   /* how many of those came with their details */
	uint32_t first_pid[PATCH_REPORTS]; /* the process that the first details were of */
	uint64_t first_refusal;
	struct map execs; /* the struct open_execs of each process that has any */
};

void agent_reports_destroy(struct agent_reports *reports);

/* Takes an entry of a buffer's log of mappings that is a report. The entry may hold anything. */
void agent_reports_add(struct agent_reports *reports, const struct mapping_entry *entry);

/* Notes an exec that no agent could see begin: that of the COMMAND itself. */
void agent_reports_expect(struct agent_reports *reports, uint32_t pid, const char *program);

/* Returns why a site is not patched, for the user. The caller frees the result. */
char *patch_refusal_describe(const struct probe_table *table, uint64_t detail);

/* Appends a warning for each way in which calls may have gone unseen. */
void agent_reports_list_gaps(const struct agent_reports *reports, const struct probe_table *table,
			     struct strings *warnings);
