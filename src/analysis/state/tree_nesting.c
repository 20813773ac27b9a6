#include "analysis/state/tree_nesting.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

/*
 * Beyond LAST_CALLEES_MAX loose calls, the nodes inside the further ones stay uncertain.
 * The other two limit the searches for an earlier call or span of the same name.
 */
enum { LAST_CALLEES_MAX = 1 << 18, TAIL_CALLS_SEARCHED = 64, SPANS_SEARCHED = 64 };

static const struct tree_position earliest = { INT64_MIN, INT64_MIN };
static const struct tree_position latest = { INT64_MAX, INT64_MAX };

/* The innermost frames that run one function, and that this function has called, or 0. */
struct function_frames {
	size_t running;
	size_t called;
};

struct function_state {
	struct function_frames frames;
	/* The wall time until which a call of the function waits in another fibre, on `thread`. */
	int64_t suspended_until;
	uint32_t thread;
};

/* A pair that encloses the current node. Frame 0 stands for the thread. */
struct tree_frame {
	struct tree_position begin;
	struct tree_position limit; /* the frame's exit, or an enclosing one if that is earlier */
	int64_t end_time;	    /* the time of the exit, or INT64_MIN */
	const char *name;
	uint64_t return_address;
	uint32_t function;
	uint32_t caller;
	struct function_frames outer; /* what `function` and `caller` had before this frame */
	size_t depth;		      /* the depth of the nodes inside */
	/* The innermost frames, up to this one, that are not loose, are calls, and are both. */
	size_t firm;
	size_t call;
	size_t firm_call;
	uint64_t last_callee; /* the frame's value in `last_callees` */
	enum node_kind kind;
	bool is_loose;
	bool is_in_kernel;
	bool is_always_doubted;	    /* the thread may have left the pair without any gap */
	bool has_uncertain_nodes;   /* some nodes inside would gain from a later `last_callee` */
	bool is_shown_parent_loose; /* whether the innermost shown frame, up to this one, is loose
				     */
	bool passes_on_doubt;	    /* the frame is uncertain, and has no line to say so */
};

static struct tree_frame *top_frame(const struct tree_nesting *nesting)
{
	return &nesting->frames[nesting->top];
}

static struct function_state *state_of(struct tree_nesting *nesting, uint32_t function)
{
	while (nesting->function_count <= function)
		*array_push(nesting->functions, nesting->function_count) =
			(struct function_state){ .suspended_until = INT64_MIN };
	struct function_state *state = &nesting->functions[function];
	if (state->thread != nesting->thread)
		state->suspended_until = INT64_MIN;
	state->thread = nesting->thread;
	return state;
}

static struct function_frames *frames_of(struct tree_nesting *nesting, uint32_t function)
{
	return &state_of(nesting, function)->frames;
}

/* Removes the frame at `index`, which is at least 1, and all the frames inside it. */
static void leave(struct tree_nesting *nesting, size_t index)
{
	for (; nesting->top >= index; nesting->top--) {
		const struct tree_frame *frame = top_frame(nesting);
		if (frame->kind != NODE_CALL)
			continue;
		frames_of(nesting, frame->function)->running = frame->outer.running;
		frames_of(nesting, frame->caller)->called = frame->outer.called;
		nesting->suspended_until = MAX(nesting->suspended_until, frame->end_time);
		struct function_state *state = state_of(nesting, frame->function);
		state->suspended_until = MAX(state->suspended_until, frame->end_time);
	}
}

static void begin_thread(struct tree_nesting *nesting, uint32_t thread)
{
	if (!nesting->frame_count)
		*array_push(nesting->frames, nesting->frame_count) =
			(struct tree_frame){ .limit = latest, .depth = 1, .kind = NODE_EVENT };
	leave(nesting, 1);
	nesting->thread = thread;
	nesting->latest_gap = nesting->latest_exit = earliest;
	nesting->suspended_until = INT64_MIN;
}

static bool is_over(const struct tree_nesting *nesting, const struct tree_frame *frame,
		    const struct tree_node *node)
{
	// A beginning that was worked out from a duration has no order of its own.
	struct tree_position begin = { node->begin.time, node->begin.order < 0 ?
								 node->end.order :
								 node->begin.order };
	if (!position_is_before(begin, frame->limit))
		return true;
	// The kernel unwinds no stack, so it has left all its calls once user code runs.
	return frame->is_loose &&
	       (position_is_before(frame->begin, nesting->latest_exit) ||
		((frame->kind == NODE_SYSCALL || frame->is_in_kernel) && !node->is_in_kernel));
}

static void leave_ended(struct tree_nesting *nesting, const struct tree_node *node)
{
	while (nesting->top && is_over(nesting, top_frame(nesting), node))
		leave(nesting, nesting->top);
}

/*
 * Leaves the pairs that end before `node` does, since it cannot be a part of them. Returns whether
 * there were any. Pairs that end at the same time count as nested, whichever exit comes first.
 */
static bool leave_outlasted(struct tree_nesting *nesting, const struct tree_node *node)
{
	bool has_moved = node->end_thread != node->thread, overlaps = false;
	while (node->has_exit) {
		const struct tree_frame *top = top_frame(nesting);
		bool are_returned_calls = top->kind == NODE_CALL && node->kind == NODE_CALL &&
					  top->end_time != INT64_MIN;
		size_t index = are_returned_calls ? nesting->top : top->firm;
		const struct tree_frame *frame = &nesting->frames[index];
		if (!index || frame->limit.time >= node->end.time)
			break;
		// A function may begin a span and return, or hand the span to another thread.
		if (node->kind == NODE_SPAN && (frame->kind != NODE_SPAN || has_moved))
			return overlaps || !has_moved;
		leave(nesting, index);
		overlaps = true;
	}
	return overlaps;
}

/* Returns whether the pair of a loose frame may have ended unseen by now. */
static bool is_doubted(const struct tree_nesting *nesting, const struct tree_frame *frame)
{
	return frame->is_always_doubted || position_is_before(frame->begin, nesting->latest_gap);
}

/*
 * Returns whether the innermost frame may have jumped to `node`, which then has that frame's return
 * address. Had `node` returned, the frame would have an exit too.
 */
static bool may_be_tail_call(const struct tree_nesting *nesting, const struct tree_node *node)
{
	const struct tree_frame *top = top_frame(nesting), *frame = top;
	if (node->has_exit && top->end_time == INT64_MIN &&
	    !position_is_before(top->begin, nesting->latest_gap))
		return false;
	for (; frame->is_loose && frame->return_address == node->return_address; frame--)
		if (frame->function == node->function || top - frame == TAIL_CALLS_SEARCHED)
			return false;
	return frame != top;
}

/* What a call's return address says about the innermost frame. */
enum evidence { NO_EVIDENCE, IS_CALLER, IS_AMBIGUOUS };

/* Leaves the loose calls that the return address of `node` shows to be over. */
static enum evidence follow_caller(struct tree_nesting *nesting, const struct tree_node *node)
{
	if (may_be_tail_call(nesting, node))
		return IS_AMBIGUOUS;
	const size_t firm = top_frame(nesting)->firm, firm_call = top_frame(nesting)->firm_call;
	const size_t caller = frames_of(nesting, node->caller)->running;
	if (caller && caller >= firm_call) {
		while (top_frame(nesting)->call > MAX(caller, firm))
			leave(nesting, top_frame(nesting)->call);
		if (node->begin.time < state_of(nesting, node->caller)->suspended_until)
			return IS_AMBIGUOUS;
		// In a recursion, an exception may have been caught by any of the function's calls.
		size_t outer = nesting->frames[caller].outer.running;
		return caller > firm && outer && outer >= firm_call ? IS_AMBIGUOUS : IS_CALLER;
	}
	// The caller is not traced. It has probably regained control from its earlier call, but
	// that call may also have entered the caller a second time.
	enum evidence evidence = NO_EVIDENCE;
	for (size_t earlier; (earlier = frames_of(nesting, node->caller)->called) > firm;) {
		leave(nesting, earlier);
		evidence = IS_AMBIGUOUS;
	}
	return evidence;
}

static void note_callee(struct tree_nesting *nesting, struct tree_frame *frame)
{
	if (!frame->has_uncertain_nodes)
		return;
	frame->has_uncertain_nodes = false;
	struct map *known = &nesting->last_callees;
	if (known->count < LAST_CALLEES_MAX || map_get(known, frame->begin.order))
		map_put(known, frame->begin.order, (void *)(uintptr_t)nesting->node_number);
}

/* Returns whether the current node may lie outside the innermost frame that is shown. */
static bool may_be_outside(struct tree_nesting *nesting, bool has_caller)
{
	struct tree_frame *top = top_frame(nesting), *call = &nesting->frames[top->call];
	if (has_caller)
		note_callee(nesting, call);
	if (top->passes_on_doubt)
		return true;
	if (!top->is_loose || !top->is_shown_parent_loose)
		return false;
	if (top->kind != NODE_CALL && is_doubted(nesting, top))
		return true;
	// An exception that leaves a call also leaves the open spans inside it.
	if (top->call <= top->firm || has_caller || nesting->node_number < call->last_callee ||
	    top->kind == NODE_SYSCALL)
		return false;
	return call->has_uncertain_nodes = true;
}

static void enter(struct tree_nesting *nesting, const struct tree_node *node,
		  struct tree_place place)
{
	if (nesting->top + 1 == nesting->frame_count)
		array_push(nesting->frames, nesting->frame_count);
	const struct tree_frame *parent = top_frame(nesting);
	const size_t index = ++nesting->top;
	const bool has_moved = node->has_exit && node->end_thread != node->thread;
	const bool is_call = node->kind == NODE_CALL;
	const bool is_loose = !node->has_exit || has_moved || (is_call && place.overlaps);
	struct tree_frame *frame = top_frame(nesting);
	*frame = (struct tree_frame){
		.begin = node->begin,
		.limit = node->has_exit && position_is_before(node->end, parent->limit) ?
				 node->end :
				 parent->limit,
		.end_time = node->has_exit ? node->end.time : INT64_MIN,
		.name = node->name,
		.return_address = node->return_address,
		.function = node->function,
		.caller = node->caller,
		.depth = parent->depth + node->is_shown,
		.firm = is_loose ? parent->firm : index,
		.call = is_call ? index : parent->call,
		.firm_call = is_call && !is_loose ? index : parent->firm_call,
		.last_callee =
			is_loose ? (uintptr_t)map_get(&nesting->last_callees, node->begin.order) :
				   0,
		.kind = node->kind,
		.is_loose = is_loose,
		.is_in_kernel = node->is_in_kernel,
		.is_always_doubted = has_moved || node->is_exit_unknown,
		.is_shown_parent_loose = node->is_shown ? is_loose : parent->is_shown_parent_loose,
		.passes_on_doubt = place.is_uncertain && !node->is_shown,
	};
	if (!is_call)
		return;
	frame->outer = (struct function_frames){ frames_of(nesting, node->function)->running,
						 frames_of(nesting, node->caller)->called };
	frames_of(nesting, node->function)->running = index;
	frames_of(nesting, node->caller)->called = index;
}

/*
 * Leaves an earlier span of the same name that may have ended unseen. Otherwise each lost exit
 * would push all the later spans one level deeper.
 */
static enum evidence leave_repeated_span(struct tree_nesting *nesting, const struct tree_node *node)
{
	const struct tree_frame *top = top_frame(nesting);
	for (const struct tree_frame *frame = top;
	     frame->is_loose && frame->kind == NODE_SPAN && top - frame < SPANS_SEARCHED; frame--) {
		if (frame->name == node->name && is_doubted(nesting, frame)) {
			leave(nesting, frame - nesting->frames);
			return IS_AMBIGUOUS;
		}
	}
	return NO_EVIDENCE;
}

struct tree_place tree_nesting_place(struct tree_nesting *nesting, const struct tree_node *node)
{
	if (!nesting->node_number++ || node->thread != nesting->thread)
		begin_thread(nesting, node->thread);
	leave_ended(nesting, node);
	if (node->kind > NODE_EVENT) {
		nesting->latest_gap = node->begin;
		return (struct tree_place){ .depth = top_frame(nesting)->depth };
	}
	bool overlaps = leave_outlasted(nesting, node);
	enum evidence evidence = node->caller		 ? follow_caller(nesting, node) :
				 node->kind == NODE_SPAN ? leave_repeated_span(nesting, node) :
							   NO_EVIDENCE;
	bool is_uncertain = may_be_outside(nesting, evidence == IS_CALLER) ||
			    evidence == IS_AMBIGUOUS;
	// While a call waits in another fibre, any node may be that fibre's.
	is_uncertain |= evidence != IS_CALLER && !overlaps &&
			node->begin.time < nesting->suspended_until;
	struct tree_place place = { top_frame(nesting)->depth, is_uncertain, overlaps };
	if (node->ends_calls)
		nesting->latest_exit = node->begin;
	// An exit that has neither an entry nor a duration encloses nothing.
	if (node->kind <= NODE_SYSCALL && (node->has_entry || node->has_duration))
		enter(nesting, node, place);
	return place;
}

void tree_nesting_rewind(struct tree_nesting *nesting)
{
	if (nesting->top)
		leave(nesting, 1);
	nesting->node_number = nesting->function_count = 0;
	free(take_ptr(&nesting->functions));
}

void tree_nesting_destroy(struct tree_nesting *nesting)
{
	free(nesting->frames);
	free(nesting->functions);
	map_destroy(&nesting->last_callees, NULL);
}
