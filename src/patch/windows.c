#include "patch/windows.h"

#include "base/memory.h"

enum { PAGE = 4096, SHORT_REACH_BACK = 128, SHORT_REACH_AHEAD = 127 };

/* A window that is being put together. */
struct draft {
	struct code_window window;
	bool has_ended;	   /* its last instruction does not fall through, or is a call */
	bool forbids_call; /* a call may not follow its instructions */
};

static unsigned marks_of_range(const struct code_map *map, uint32_t address, unsigned size)
{
	unsigned marks = 0;
	for (unsigned i = 0; i < size; i++)
		marks |= code_marks(map, address + i);
	return marks;
}

/* The kernel writes a page at a time, and a writer that is killed must not leave half a jump. */
static bool crosses_page(uint32_t address, unsigned size)
{
	return address % PAGE + size > PAGE;
}

uint32_t instruction_before(const struct code_map *map, uint32_t address)
{
	struct x86_instruction instruction;
	for (uint32_t at = address - 1; address - at <= X86_INSTRUCTION_MAX; at--)
		if (code_map_decode(map, at, &instruction))
			return at + instruction.length == address ? at : 0;
	return 0;
}

static struct moved_instruction describe(const struct x86_instruction *instruction)
{
	struct moved_instruction moved = { instruction->length, MOVED_COPY, instruction->field_at,
					   0 };
	if (instruction->flow == X86_CALL) {
		moved.kind = instruction->is_indirect ? MOVED_INDIRECT_CALL : MOVED_CALL;
		moved.detail = instruction->modrm_at;
	} else if (x86_jumps_directly(instruction)) {
		moved.kind = instruction->flow == X86_JUMP ? MOVED_JUMP : MOVED_BRANCH;
		moved.detail = instruction->condition;
	}
	return moved;
}

static bool is_fragment_start(const struct code_map *map, uint32_t address)
{
	const struct fragment *fragment =
		fragments_find(map->fragments, map->fragment_count, address);
	return fragment && fragment->start == address;
}

static bool add_instruction(const struct code_map *map, struct draft *draft, bool allows_call)
{
	struct code_window *window = &draft->window;
	uint32_t at = window->start + window->size;
	struct x86_instruction instruction;
	if (draft->has_ended || window->count == WINDOW_INSTRUCTIONS_MAX ||
	    !code_map_decode(map, at, &instruction) || instruction.is_fixed ||
	    window->size + instruction.length > WINDOW_SIZE_MAX ||
	    (instruction.flow == X86_CALL && (!allows_call || draft->forbids_call)) ||
	    marks_of_range(map, at, instruction.length) &
		    (MARK_PINNED | MARK_CLAIMED | MARK_PADDING) ||
	    marks_of_range(map, at + !window->count, instruction.length - !window->count) &
		    MARK_WAY_IN)
		return false;
	window->instructions[window->count++] = describe(&instruction);
	window->size += instruction.length;
	draft->has_ended = instruction.flow == X86_CALL || !x86_falls_through(&instruction);
	// A patch that calls has pushed a return address before the instructions run. They must
	// not branch away from it, or find that it has overwritten a variable below the stack.
	draft->forbids_call |=
		instruction.flow == X86_BRANCH ||
		(allows_call && instruction.may_use_rsp && !is_fragment_start(map, window->start));
	return true;
}

/* Extends a draft until it has the instruction at `address`, and at least `size` bytes. */
static bool grow(const struct code_map *map, struct draft *draft, uint32_t address, unsigned size,
		 bool allows_call)
{
	struct code_window *window = &draft->window;
	while (window->start + window->size <= address ||
	       (window->size < size && !draft->has_ended))
		if (!add_instruction(map, draft, allows_call))
			return false;
	for (; window->size < size; window->size++)
		if ((code_marks(map, window->start + window->size) &
		     (MARK_PADDING | MARK_CLAIMED)) != MARK_PADDING)
			return false;
	return true;
}

/* Stores a draft as the window at `index`, which may be one past the last. */
static struct code_window *commit(struct window_set *set, const struct draft *draft, size_t index)
{
	struct code_map *map = set->map;
	struct code_window *window = index == set->count ? array_push(set->items, set->count) :
							   &set->items[index];
	*window = draft->window;
	memcpy(window->bytes, map->bytes + (window->start - map->low), window->size);
	code_mark(map, window->start, window->size, MARK_CLAIMED);
	for (unsigned i = 0; i < window->count; i++)
		map_put(&set->by_instruction, window_address_of(window, i), (void *)(index + 1));
	return window;
}

/* Extends the window that ends a little before `address` up to there. */
static struct code_window *extend_previous(struct window_set *set, uint32_t address)
{
	uint32_t last = address;
	size_t number = 0;
	for (int i = 0; i < WINDOW_INSTRUCTIONS_MAX && !number; i++)
		if (!(last = instruction_before(set->map, last)) ||
		    (number = (uintptr_t)map_get(&set->by_instruction, last)))
			break;
	struct x86_instruction instruction;
	if (!number || !code_map_decode(set->map, last, &instruction) ||
	    instruction.flow == X86_CALL || !x86_falls_through(&instruction))
		return NULL;
	struct draft draft = { .window = set->items[number - 1] };
	return grow(set->map, &draft, address, 0, false) ? commit(set, &draft, number - 1) : NULL;
}

static bool is_free_padding(const struct code_map *map, uint32_t address)
{
	for (unsigned i = 0; i < JUMP_SIZE; i++)
		if ((code_marks(map, address + i) & (MARK_PADDING | MARK_CLAIMED)) != MARK_PADDING)
			return false;
	return true;
}

/* Moves a run of instructions whose spare bytes can hold an island at `island`. */
static bool add_host(struct window_set *set, uint32_t island)
{
	struct code_map *map = set->map;
	struct draft host = { .window.start = island - JUMP_SIZE };
	uint32_t start = host.window.start;
	if (crosses_page(start, JUMP_SIZE) || !grow(map, &host, start, 2 * JUMP_SIZE, false) ||
	    !fragments_find(map->fragments, map->fragment_count, start))
		return false;
	commit(set, &host, set->count);
	return true;
}

static bool find_island(struct window_set *set, struct code_window *window, bool needs_host)
{
	struct code_map *map = set->map;
	uint32_t from = window->start + SHORT_JUMP_SIZE, end = window->start + window->size;
	for (uint32_t at = from - SHORT_REACH_BACK; at != from + SHORT_REACH_AHEAD + 1; at++) {
		// A host ends at most this far after its island begins.
		uint32_t reach = needs_host ? JUMP_SIZE - 1 + X86_INSTRUCTION_MAX : JUMP_SIZE;
		bool overlaps = at + reach > window->start &&
				at < end + (needs_host ? JUMP_SIZE : 0);
		if (overlaps || crosses_page(at, JUMP_SIZE) ||
		    !(needs_host ? add_host(set, at) : is_free_padding(map, at)))
			continue;
		window->island = at;
		window->host = needs_host ? at - JUMP_SIZE : 0;
		memcpy(window->island_bytes, map->bytes + (at - map->low), JUMP_SIZE);
		code_mark(map, at, JUMP_SIZE, MARK_CLAIMED);
		return true;
	}
	return false;
}

static bool try_window(struct window_set *set, struct draft *draft, uint32_t address,
		       enum window_method method)
{
	struct code_window *window = &draft->window;
	bool is_short = method >= WINDOW_ISLAND_IN_PADDING;
	if (!grow(set->map, draft, address, is_short ? SHORT_JUMP_SIZE : JUMP_SIZE,
		  method == WINDOW_CALL))
		return false;
	unsigned size = is_short ? SHORT_JUMP_SIZE : window_patch_size(window);
	return size <= PATCH_SIZE_MAX && !crosses_page(window->start, size) &&
	       (!is_short || find_island(set, window, method == WINDOW_ISLAND_IN_HOST));
}

struct code_window *window_set_cover(struct window_set *set, uint32_t address,
				     enum window_method method)
{
	size_t number = (uintptr_t)map_get(&set->by_instruction, address);
	if (number)
		return &set->items[number - 1];
	uint32_t start = address;
	for (int i = 0; start && i < WINDOW_INSTRUCTIONS_MAX; i++) {
		struct draft draft = { .window.start = start };
		if (try_window(set, &draft, address, method))
			return commit(set, &draft, set->count);
		if (code_marks(set->map, start) & MARK_WAY_IN)
			break;
		start = instruction_before(set->map, start);
	}
	return extend_previous(set, address);
}
