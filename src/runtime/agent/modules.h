/*
 * Finds the loaded files that the sessions probe, and keeps their code patched. Code may change
 * only while no thread can be running it. So the agent itself patches only what has just been
 * loaded, and otherwise lists the writes for a recorder that has stopped all threads.
 */
#pragma once

#include "runtime/agent/sessions.h"
#include "runtime/shm/agent_request.h"

/*
 * Patches the files that have been loaded since the last call, and forgets those that have been
 * unloaded. Call this at the program's start, and from the dynamic linker's hook for debuggers.
 */
void modules_follow_loader(void);

/*
 * Places the probes of every living session, and answers `request` with the writes that make the
 * code match. All other threads must be stopped.
 */
void modules_list_changes(struct agent_request *request);

/* Notes that a session's recorder has gone, and lowers its markers' semaphores. */
void modules_end_session(struct session *session);

/* Returns whether a thread has been stopped in the middle of one of the functions above. */
bool modules_are_busy(void);
