#include "runtime/agent/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include "runtime/shm/agent_syscalls.h"

enum { STEPS_MAX = 20000, BRANCHES_MAX = 32 };

/* A place in the filter that a call can reach, with the accumulator's value there. */
struct filter_path {
	uint32_t at;
	uint32_t value;
	bool is_known;
};

static bool condition_holds(const struct sock_filter *jump, uint32_t value)
{
	switch (BPF_OP(jump->code)) {
	case BPF_JEQ:
		return value == jump->k;
	case BPF_JGT:
		return value > jump->k;
	case BPF_JGE:
		return value >= jump->k;
	default:
		return value & jump->k;
	}
}

static bool is_harmless(const struct sock_filter *end, bool may_fail)
{
	uint32_t action = end->k & SECCOMP_RET_ACTION_FULL;
	// A filter can make a call return 0 without making it, which is no failure.
	bool fails = action == SECCOMP_RET_ERRNO && end->k & SECCOMP_RET_DATA;
	return end->code == (BPF_RET | BPF_K) &&
	       (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || (fails && may_fail));
}

/* Follows every path that the call `number` can take through the filter. */
static bool allows(const struct sock_filter *code, size_t length, uint32_t number, bool may_fail)
{
	struct filter_path paths[BRANCHES_MAX] = { { 0 } };
	size_t count = 1;
	for (int steps = 0; count; steps++) {
		struct filter_path *path = &paths[count - 1];
		if (steps == STEPS_MAX || count == BRANCHES_MAX || path->at >= length)
			return false;
		const struct sock_filter *next = &code[path->at++];
		if (BPF_CLASS(next->code) == BPF_RET) {
			if (!is_harmless(next, may_fail))
				return false;
			count--;
		} else if (next->code == (BPF_JMP | BPF_JA)) {
			path->at += next->k < length ? next->k : length;
		} else if (BPF_CLASS(next->code) != BPF_JMP) {
			path->is_known = next->code == (BPF_LD | BPF_W | BPF_ABS) &&
					 next->k <= offsetof(struct seccomp_data, arch);
			path->value = next->k ? AUDIT_ARCH_X86_64 : number;
		} else if (path->is_known && BPF_SRC(next->code) == BPF_K) {
			path->at += condition_holds(next, path->value) ? next->jt : next->jf;
		} else {
			paths[count] = *path;
			paths[count++].at += next->jt;
			path->at += next->jf;
		}
	}
	return true;
}

static bool allows_all(const struct sock_filter *code, size_t length, const uint16_t *calls,
		       size_t size, bool may_fail)
{
	for (size_t i = 0; i < size / sizeof(*calls); i++)
		if (!allows(code, length, calls[i], may_fail))
			return false;
	return true;
}

bool seccomp_filter_allows_agent(const struct sock_filter *code, size_t length, bool reads_counters)
{
	return allows_all(code, length, agent_vital_calls, sizeof(agent_vital_calls), false) &&
	       allows_all(code, length, agent_other_calls, sizeof(agent_other_calls), true) &&
	       (!reads_counters ||
		allows_all(code, length, agent_counter_calls, sizeof(agent_counter_calls), true));
}
