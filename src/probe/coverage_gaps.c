#include "probe/coverage_gaps.h"

#include "base/memory.h"

enum { NAMES_SHOWN = 3 };

/* The warning for each kind of gap. The functions' names go between the two parts. */
static const struct {
	const char *before, *after;
} messages[GAP_KINDS] = {
	[GAP_NO_DEBUG_INFO] = { "without debug information, any inlined calls of ",
				" are not seen; install it, or build with -g and without "
				"-gsplit-dwarf" },
	[GAP_KERNEL_INLINING] = { "the kernel's compiler may have inlined small functions such as ",
				  " into some callers; calls that were inlined are not seen" },
	[GAP_SPLIT] = { "the compiler has split ",
			" to inline the beginning into callers, so some calls are not seen; the "
			"rest of the code has a symbol that ends in .part.N" },
	[GAP_INLINED_RETURN] = { "the inlined calls of ",
				 " are not seen, because they have no return to probe; 'uprobe:' "
				 "sees every call begin" },
	[GAP_ONE_PLACE] = { "a definition probes one place, so the inlined copies and clones of ",
			    " are not seen; a selector probes them all" },
	[GAP_TOO_MANY_COPIES] = { "there are too many inlined copies to probe, so some calls of ",
				  " are not seen; select fewer functions, or leave some out with "
				  "-x" },
	[GAP_INEXACT_COPIES] = { "the inlined copies of ",
				 " are probed too, where the debug information places them; calls "
				 "that the optimizer has merged, moved or removed may be "
				 "miscounted" },
	[GAP_CLONE_ARGUMENTS] = { "the compiler's clones of ",
				  " are recorded without arguments, because no debug information "
				  "says where those are" },
	[GAP_EXIT_AT_JUMP] = { "calls of ",
			       " can end by jumping to another library or through a pointer; such "
			       "a "
			       "call's duration ends at the jump, and its 'ret' is unreadable" },
};

void probe_gaps_add(struct probe_gaps *gaps, enum gap_kind kind, const char *function)
{
	if (!string_map_put(&gaps->known, tagged_key(function, kind), gaps))
		strings_add(&gaps->functions[kind], function);
}

bool probe_gaps_miss_calls(const struct probe_gaps *gaps)
{
	return gaps->functions[GAP_SPLIT].count || gaps->functions[GAP_INLINED_RETURN].count ||
	       gaps->functions[GAP_TOO_MANY_COPIES].count;
}

void probe_gaps_flush(struct probe_gaps *gaps, struct strings *warnings)
{
	for (int kind = 0; kind < GAP_KINDS; kind++) {
		struct strings *functions = &gaps->functions[kind];
		if (!functions->count)
			continue;
		scoped_text struct text warning = { 0 };
		text_puts(&warning, messages[kind].before);
		for (size_t i = 0; i < functions->count && i < NAMES_SHOWN; i++)
			text_printf(&warning, "%s'%s'", i ? ", " : "", functions->items[i]);
		if (functions->count > NAMES_SHOWN)
			text_printf(&warning, " and %zu more", functions->count - NAMES_SHOWN);
		text_puts(&warning, messages[kind].after);
		strings_add(warnings, text_string(&warning));
		strings_destroy(functions);
	}
	string_map_destroy(&gaps->known, NULL);
	*gaps = (struct probe_gaps){ 0 };
}
