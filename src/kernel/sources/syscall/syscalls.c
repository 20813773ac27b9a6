#include "kernel/sources/syscall/syscalls.h"

#include "base/memory.h"
#include "kernel/attach/tracefs.h"
#include "kernel/sources/syscall/arguments.h"
#include "kernel/sources/syscall/compat32.h"
#include "kernel/sources/syscall/programs.h"
#include "kernel/sources/syscall/saved_fields.h"

struct numbered_call {
	uint32_t number;
	const char *name;
};

static const struct numbered_call native_calls[] = {
#include "syscalls-native.inc"
};

#ifdef __x86_64__
static const struct numbered_call compat_calls[] = {
#include "syscalls-compat.inc"
};
#endif

/* The calls that the system's headers may be too old for. All architectures use these numbers. */
/* clang-format off */
static const struct numbered_call recent_calls[] = {
	{ 424, "pidfd_send_signal" }, { 425, "io_uring_setup" }, { 426, "io_uring_enter" },
	{ 427, "io_uring_register" }, { 428, "open_tree" }, { 429, "move_mount" },
	{ 430, "fsopen" }, { 431, "fsconfig" }, { 432, "fsmount" }, { 433, "fspick" },
	{ 434, "pidfd_open" }, { 435, "clone3" }, { 436, "close_range" }, { 437, "openat2" },
	{ 438, "pidfd_getfd" }, { 439, "faccessat2" }, { 440, "process_madvise" },
	{ 441, "epoll_pwait2" }, { 442, "mount_setattr" }, { 443, "quotactl_fd" },
	{ 444, "landlock_create_ruleset" }, { 445, "landlock_add_rule" },
	{ 446, "landlock_restrict_self" }, { 447, "memfd_secret" }, { 448, "process_mrelease" },
	{ 449, "futex_waitv" }, { 450, "set_mempolicy_home_node" }, { 451, "cachestat" },
	{ 452, "fchmodat2" }, { 453, "map_shadow_stack" }, { 454, "futex_wake" },
	{ 455, "futex_wait" }, { 456, "futex_requeue" }, { 457, "statmount" }, { 458, "listmount" },
	{ 459, "lsm_get_self_attr" }, { 460, "lsm_set_self_attr" }, { 461, "lsm_list_modules" },
	{ 462, "mseal" }, { 463, "setxattrat" }, { 464, "getxattrat" }, { 465, "listxattrat" },
	{ 466, "removexattrat" }, { 467, "open_tree_attr" }, { 468, "file_getattr" },
	{ 469, "file_setattr" }, { 470, "listns" }, { 471, "rseq_slice_yield" }, { 472, "fchroot" },
};
/* clang-format on */

/* The kernel's own names, which tracefs and LTTng use, for calls that programs know by another. */
static const char *const kernel_names[][2] = {
	{ "stat", "newstat" },	 { "fstat", "newfstat" },      { "lstat", "newlstat" },
	{ "uname", "newuname" }, { "sendfile", "sendfile64" }, { "umount2", "umount" },
};

static const char *kernel_name(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(kernel_names); i++)
		if (strcmp(name, kernel_names[i][0]) == 0)
			return kernel_names[i][1];
	return name;
}

static bool has_call(const struct numbered_call *calls, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(calls[i].name, name) == 0 ||
		    strcmp(kernel_name(calls[i].name), name) == 0)
			return true;
	return false;
}

bool syscall_exists(const char *name)
{
	return has_call(native_calls, COUNT_OF(native_calls), name) ||
	       has_call(recent_calls, COUNT_OF(recent_calls), name);
}

/* Adds the site of a call. `alias` is one more name that selects the call, or NULL. */
static struct event_site *add_call(struct event_sites *sites, struct numbered_call call,
				   bool is_compat, const char *alias)
{
	// 32-bit x86 has both umount and umount2, and both sendfile and sendfile64.
	const char *name = is_compat ? call.name : kernel_name(call.name);
	const struct compat_form *form = is_compat ? compat_form_find(name) : NULL;
	const char *native = form ? form->native_name : call.name;
	scoped_free char *entry = xasprintf("%ssyscall_entry_%s", is_compat ? "compat_" : "", name);
	scoped_text struct text selectors = { 0 };
	text_printf(&selectors, "syscall:%s\n", name);
	if (strcmp(native, name) != 0)
		text_printf(&selectors, "syscall:%s\n", native);
	if (kernel_name(native) != native && strcmp(kernel_name(native), name) != 0)
		text_printf(&selectors, "syscall:%s\n", kernel_name(native));
	if (alias)
		text_printf(&selectors, "syscall:%s\n", alias);

	struct event_site *site = event_sites_add(sites, &syscall_source, PHASE_ENTRY, entry,
						  text_string(&selectors));
	site->name = xstrdup(kernel_name(native));
	site->number = call.number;
	site->flags = (is_compat ? SYSCALL_IS_COMPAT : 0) |
		      (form && form->layout == LAYOUT_LISTED ? SYSCALL_IS_REARRANGED : 0) |
		      (strcmp(name, "execve") == 0 ? SYSCALL_IS_EXECVE : 0) |
		      (text_has_prefix(name, "execve") || strstr(name, "sigreturn") ?
			       SYSCALL_LOSES_NUMBER :
			       0);
	return site;
}

static void add_calls(struct event_sites *sites, const struct numbered_call *calls, size_t count,
		      bool is_compat)
{
	bool is_listed[SYSCALL_NUMBERS] = { false };
	for (size_t i = 0; i < count; i++) {
		if (!is_compat && syscall_of_probes(calls[i].number))
			continue;
		add_call(sites, calls[i], is_compat, NULL);
		is_listed[calls[i].number] = true;
	}
	for (size_t i = 0; i < COUNT_OF(recent_calls); i++)
		if (!is_listed[recent_calls[i].number])
			add_call(sites, recent_calls[i], is_compat, NULL);
	add_call(sites, (struct numbered_call){ SYSCALL_UNKNOWN, "unknown" }, is_compat, NULL);
}

#ifdef __x86_64__

/*
 * Returns whether some pattern selects the call of this name, but not the multiplexer.
 * There are no rules when names are listed for completion.
 */
static bool is_singled_out(const struct rules *rules, const char *name, const char *multiplexer)
{
	scoped_free char *specific = xasprintf("syscall:%s\n", name);
	scoped_free char *general = xasprintf("syscall:%s\n", multiplexer);
	for (size_t i = 0; rules && i < rules->count; i++)
		for (struct substring pattern = { 0 };
		     pattern_next(&rules->items[i].names.kernel, &pattern);)
			if (kernel_pattern_matches(pattern, specific) &&
			    !kernel_pattern_matches(pattern, general))
				return true;
	return false;
}

/*
 * Adds the site of a multiplexer's operation, which both the multiplexer's name and the call's
 * select. It is decoded as that call only if a rule asks for the call, because the code for all the
 * operations would double the time that syscall:* takes to load.
 */
static void add_operation(struct event_sites *sites, const struct rules *rules, uint32_t number)
{
	const char *name = multiplexed_name(number), *multiplexer = multiplexer_of(number);
	if (is_singled_out(rules, name, multiplexer))
		add_call(sites, (struct numbered_call){ number, name }, true, multiplexer)->flags |=
			SYSCALL_IS_MULTIPLEXED;
	else
		add_call(sites, (struct numbered_call){ number, multiplexer }, true, name);
}

#endif

static struct error *list(struct kernel_catalog *catalog)
{
	struct event_sites *sites = &catalog->sites;
	add_calls(sites, native_calls, COUNT_OF(native_calls), false);
#ifdef __x86_64__
	add_calls(sites, compat_calls, COUNT_OF(compat_calls), true);
	for (uint32_t number = SYSCALL_FIRST_MULTIPLEXED; number < SYSCALL_UNKNOWN; number++)
		if (multiplexed_name(number))
			add_operation(sites, catalog->request.rules, number);
#else
	add_calls(sites, NULL, 0, true);
#endif
	return NULL;
}

/* Copies all the arguments to the frame, and puts their address in R0. */
static void finish_arguments(struct generator *gen, const struct fetch *fetch UNUSED,
			     label failed UNUSED)
{
	_Static_assert(FRAME_SPILL + 8 * SYSCALL_ARGUMENTS == FRAME_TEMP + 16,
		       "they take both places");
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++) {
		emit_argument(gen, R0, i);
		frame_store(&gen->code, FRAME_SPILL + 8 * i, R0);
	}
	asm_address(&gen->code, R0, FRAME, FRAME_SPILL);
}

static void describe_unknown(struct event_site *site)
{
	for (enum phase phase = PHASE_ENTRY; phase <= PHASE_EXIT; phase++)
		kernel_event_add_number(&site->events[phase], "id", (struct field_type)TYPE_I32,
					(struct fetch){ FROM_FRAME, .index = FRAME_NUMBER });
	kernel_event_add(&site->events[PHASE_ENTRY],
			 &(struct field){ .name = "args",
					  .type = { SHAPE_ARRAY, STYLE_HEX, 8, false } },
			 &(struct field_fetch){ .fetch.finish = finish_arguments,
						.storage = STORE_FIXED_BYTES,
						.access = ACCESS_KERNEL,
						.size = 8 * SYSCALL_ARGUMENTS });
}

static bool is_argument(const struct format_field *field)
{
	return field->kind == FORMAT_PLAIN && strcmp(field->name, "__syscall_nr") != 0;
}

static const struct compat_form *form_of(const struct event_site *site)
{
	if (!(site->flags & SYSCALL_IS_COMPAT))
		return NULL;
	return compat_form_find(event_site_type(site)->name + strlen("compat_syscall_entry_"));
}

/* A 32-bit task passes a 64-bit argument in two registers, which only a form can describe. */
static bool suits_compat(const struct compat_form *form, const struct tracepoint_format *format)
{
	if (form)
		return form->layout != LAYOUT_UNRELATED;
	for (size_t i = 0; i < format->field_count; i++) {
		const char *type = format->fields[i].type;
		if (!strchr(type, '*') && (strstr(type, "loff_t") || strstr(type, "64")))
			return false;
	}
	return true;
}

/* The format gives every argument 8 bytes and no sign, so only its type's name is of use. */
static void add_argument(const struct running_kernel *kernel, struct event_site *site,
			 const struct format_field *format, int index)
{
	const struct compat_form *form = form_of(site);
	struct compat_argument argument = form && form->layout == LAYOUT_LISTED ?
						  form->arguments[index] :
						  (struct compat_argument){ .low = index + 1 };
	if (!argument.low)
		return;
	bool is_wide = argument.high || argument.is_in_pages;
	scoped(field_destroy) struct field field = { .name = xstrdup(format->name) };
	if (!format_describe_type(&kernel->types, format->type, &field))
		field.type = (struct field_type)TYPE_U64;
	if (site->flags & SYSCALL_IS_COMPAT && field.type.size == 8 &&
	    field.type.style != STYLE_POINTER && !is_wide)
		field.type.size = 4;
	// Filters may also name a form's arguments by their own positions, as arg1 to arg6.
	field.argument = form && !is_wide ? argument.low : 0;
	struct field_fetch field_fetch = { .fetch = compat_argument_fetch(argument),
					   .may_fail = site->flags & SYSCALL_IS_MULTIPLEXED };
	syscall_refine_argument(site, format->type, &field, &field_fetch);
	kernel_event_add(&site->events[PHASE_ENTRY], &field, &field_fetch);
}

/* Adds the arguments that tracefs describes. Returns false if it has no usable description. */
static bool add_named_arguments(const struct running_kernel *kernel, struct event_site *site)
{
	scoped_free char *name = xasprintf("sys_enter_%s", site->name);
	scoped(format_destroy) struct tracepoint_format format;
	struct error *err = format_read(kernel->tracefs_fd, "syscalls", name, &format);
	bool usable = !err &&
		      (!(site->flags & SYSCALL_IS_COMPAT) || suits_compat(form_of(site), &format));
	error_destroy(err);
	for (size_t i = 0, index = 0; usable && i < format.field_count && index < SYSCALL_ARGUMENTS;
	     i++)
		if (is_argument(&format.fields[i]))
			add_argument(kernel, site, &format.fields[i], (int)index++);
	return usable;
}

static void add_plain_arguments(struct event_site *site)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++) {
		scoped_free char *name = xasprintf("arg%d", i + 1);
		kernel_event_add(&site->events[PHASE_ENTRY],
				 &(struct field){ .name = name,
						  .type = { SHAPE_NUMBER, STYLE_HEX, 8, false } },
				 &(struct field_fetch){ .fetch = { FROM_ARGUMENT, .index = i },
							.may_fail = site->flags &
								    SYSCALL_IS_MULTIPLEXED });
	}
}

/* Adds the complete event's fields: the exit's, the duration, and then the entry's. */
static void describe_pair(struct event_site *site)
{
	struct kernel_event *pair = &site->events[PHASE_COMPLETE];
	const struct kernel_event *entry = &site->events[PHASE_ENTRY],
				  *exit = &site->events[PHASE_EXIT];
	for (size_t i = 0; i < exit->type.field_count; i++)
		kernel_event_add(pair, &exit->type.fields[i], &exit->field_fetches[i]);
	kernel_event_add_number(pair, "duration", (struct field_type)TYPE_U64,
				(struct fetch){ FROM_FRAME, .index = FRAME_DURATION });
	// The entry and the exit of an unknown call both begin with its id, which is needed only
	// once.
	for (size_t i = site->number == SYSCALL_UNKNOWN; i < entry->type.field_count; i++) {
		struct field_fetch saved = saved_field_fetch(entry, i);
		kernel_event_add(pair, &entry->type.fields[i], &saved);
	}
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	const struct running_kernel *kernel = &catalog->kernel;
	bool is_unknown = site->number == SYSCALL_UNKNOWN;
	if (is_unknown)
		describe_unknown(site);
	kernel_event_add_number(&site->events[PHASE_EXIT], "ret", (struct field_type)TYPE_I64,
				(struct fetch){ FROM_FRAME, .index = FRAME_RETURN });
	if (!is_unknown && add_named_arguments(kernel, site))
		syscall_add_derived(site);
	else if (!is_unknown)
		add_plain_arguments(site);
	describe_pair(site);
}

const struct kernel_source syscall_source = { "syscall:", list, describe, syscalls_attach, NULL };
