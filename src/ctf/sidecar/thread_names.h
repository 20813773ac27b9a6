/*
 * The names of a trace's threads and processes, which its events do not carry. The sidecar file
 * "threads" has a line for each name that a thread has had, and a line if the recorder found that
 * the thread had ended:
 *
 *	TIME PID_NS PID[:USER] TID PROCESS THREAD
 *	TIME PID_NS PID[:USER] TID ended
 *
 * In a name, a space, a % and a byte that is not printable ASCII are written %XX. An empty name is
 * %00. A line with a USER was reported by that user's programs, which could lie, so it applies only
 * to that user's events.
 */
#pragma once

#include "base/map.h"
#include "base/text.h"

enum { THREAD_NAME_SIZE = 16 };

/* One line of the file: what a thread and its process were called from `time` on. */
struct thread_name {
	uint64_t time; /* nanoseconds by the trace's clock */
	uint32_t pid_ns;
	int32_t pid; /* the process's id, or -1 if it is not known */
	uint32_t tid;
	char process[THREAD_NAME_SIZE + 1];
	char thread[THREAD_NAME_SIZE + 1];
	bool is_end; /* if true, the thread was gone by `time`, and the names are empty */
	/*
	 * The id of the user who reported the name. 0 is root or the kernel, whose names apply to
	 * every user's events.
	 */
	uint32_t user;
	uint64_t boot; /* the machine's boot, as `struct name_scope` identifies it, or 0 for any */
};

/*
 * Says which names may apply to an event: those that come from the same boot of the machine, and
 * that the event's user or root reported.
 */
struct name_scope {
	/*
	 * The boot, as a hash of the UUID of the trace's clock, which is quick to compare for each
	 * event. A value of 0 matches any boot.
	 */
	uint64_t boot;
	uint32_t user;
};

/*
 * The `user` of a name scope for looking up a thread without an event, and so without knowing its
 * user. If a single user has reported that thread, that user's names apply. Otherwise only root's
 * do.
 */
#define ANY_USER UINT32_MAX

/* Returns whether a name from this boot can apply. Process ids mean nothing across boots. */
static inline bool name_scope_has_boot(struct name_scope scope, uint64_t boot)
{
	return !scope.boot || !boot || scope.boot == boot;
}

/* Appends the word PID[:USER] of a sidecar file. A `user` of 0 is left out. */
void name_owner_format(struct text *out, int32_t pid, uint32_t user);
/* Parses the word PID[:USER] of a sidecar file, and returns the PID. A missing USER is 0. */
int32_t name_owner_parse(const char *word, uint32_t *ret_user);

/* Appends a thread's name as a line of the sidecar file. */
void thread_name_format(struct text *out, const struct thread_name *name);

/* The inode number of the machine's initial PID namespace. */
#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)

/*
 * Appends a thread's ids for people to read: "[1200]" for a main thread, or "[1200/1204]". Outside
 * the initial PID namespace, "@INODE" follows the ids. A negative id is unknown, and is left out.
 */
void thread_ids_describe(struct text *out, uint32_t pid_ns, int64_t pid, int64_t tid);

/* The names of each thread over time. A zeroed table is empty. */
struct thread_names {
	struct map by_id;
	uint64_t boot; /* the `boot` to give to the names that are parsed next */
};

/* Adds a copy of a name, unless the table has one for the same thread, time and user. */
void thread_names_add(struct thread_names *table, const struct thread_name *name);
/* Adds the names in a sidecar file. A missing file adds none, and malformed lines are skipped. */
void thread_names_load(struct thread_names *table, const char *path);
/* Adds the names in lines of a sidecar file. It overwrites `lines`, and skips malformed ones. */
void thread_names_parse(struct thread_names *table, char *lines);
void thread_names_destroy(struct thread_names *table);

/*
 * Lets a table of names ask whether a thread has ended. A `tid` of 0 asks about the whole process.
 */
struct liveness {
	bool (*has_ended)(const struct liveness *liveness, uint32_t pid_ns, uint32_t pid,
			  uint32_t tid);
};

/*
 * Drops the threads that have ended, and that had already ended at the previous call. The delay
 * lets their last events be read. Every other thread keeps only its latest few names.
 */
void thread_names_expire(struct thread_names *table, const struct liveness *liveness);
/*
 * Returns what a thread was called at a time, or else its first name after that time, or else NULL.
 * The time matters because ids are reused, and exec renames a thread.
 */
const struct thread_name *thread_names_find(const struct thread_names *table,
					    struct name_scope scope, uint32_t pid_ns, uint32_t tid,
					    uint64_t time);
/*
 * Returns the time at which the recorder found that a thread had ended, or 0 if that is not known.
 * Ids are reused, so this concerns the thread that was alive at `time`.
 */
uint64_t thread_names_find_end(const struct thread_names *table, struct name_scope scope,
			       uint32_t pid_ns, uint32_t tid, uint64_t time);
