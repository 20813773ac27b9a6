#include "kernel/sources/syscall/arguments.h"

#include <arpa/inet.h>
#include <sys/param.h>
#include <sys/un.h>

#include "base/memory.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/sources/syscall/call_in_progress.h"

static bool is_among(const char *word, const char *list)
{
	scoped_free char *spaced = xasprintf(" %s ", word);
	return strstr(list, spaced);
}

/*
 * After a successful exec, its strings exist only on the new program's stack. In that case this
 * falls through with the task's mm in R0, or jumps to `failed` if the state's `flag` says that the
 * kernel put other strings there. In any other case it jumps to `in_old_memory`, with R0 unchanged.
 */
static void emit_unless_replaced(struct generator *gen, int flag, label in_old_memory, label failed)
{
	if (!gen->is_at_exit)
		asm_goto(&gen->code, in_old_memory);
	frame_load(&gen->code, R1, FRAME_RETURN);
	asm_if(&gen->code, R1, BPF_JNE, 0, in_old_memory);
	frame_load(&gen->code, R1, FRAME_STATE);
	asm_load(&gen->code, 8, R1, R1, STATE(flags));
	asm_if(&gen->code, R1, BPF_JSET, flag, failed);
	asm_load(&gen->code, 8, R0, TASK, gen->config->offsets->task_mm);
}

static void finish_program_name(struct generator *gen, const struct fetch *fetch UNUSED,
				label failed)
{
	label after = asm_label(&gen->code);
	emit_unless_replaced(gen, STATE_PATH_REPLACED, after, failed);
	emit_load_member(gen, mm_env_end, 8);
	asm_place(&gen->code, after);
}

static void finish_program_arguments(struct generator *gen, const struct fetch *fetch UNUSED,
				     label failed)
{
	label after = asm_label(&gen->code);
	frame_store(&gen->code, FRAME_LENGTH, 0);
	emit_unless_replaced(gen, STATE_ARGUMENTS_REPLACED, after, failed);
	asm_move(&gen->code, R2, R0);
	emit_load_member(gen, mm_arg_end, 8);
	frame_store(&gen->code, FRAME_LENGTH, R0);
	asm_move(&gen->code, R0, R2);
	emit_load_member(gen, mm_arg_start, 8);
	asm_place(&gen->code, after);
}

static bool is_string(const struct event_site *site, const char *type, const char *name)
{
	// Any other char * is a buffer to fill, or has a length.
	if (text_has_prefix(type, "const"))
		return !is_among(name, " buf u_msg_ptr ");
	return is_among(site->name, " mount umount utime utimes ");
}

void syscall_refine_argument(const struct event_site *site, const char *type, struct field *field,
			     struct field_fetch *field_fetch)
{
	bool is_exec = text_has_prefix(site->name, "execve");
	if (is_exec && strcmp(field->name, "argv") == 0) {
		field->type = (struct field_type){ SHAPE_STRINGS, STYLE_DECIMAL, 1, false };
		field_fetch->storage = STORE_STRING_LIST;
		field_fetch->size = site->flags & SYSCALL_IS_COMPAT ? 4 : 8;
		field_fetch->fetch.finish = finish_program_arguments;
	} else if (field->type.shape == SHAPE_STRING && is_string(site, type, field->name)) {
		field_fetch->storage = STORE_STRING;
		field_fetch->fetch.finish = is_exec ? finish_program_name : NULL;
	} else if (field->type.shape == SHAPE_STRING) {
		field->type = (struct field_type)TYPE_POINTER;
	} else if (field->type.style == STYLE_DECIMAL && strcmp(field->name, "fd") == 0) {
		field->type = (struct field_type)TYPE_I32;
	} else if (field->type.style == STYLE_DECIMAL &&
		   is_among(field->name, " addr new_addr start brk ")) {
		field->type.style = field->type.size == 8 ? STYLE_POINTER : STYLE_HEX;
	}
	if (field_fetch->storage != STORE_NUMBER) {
		field_fetch->access = ACCESS_USER;
		field_fetch->may_fail = true;
	}
}

/*
 * The `finish_args` of a socket address. ARG_LENGTH is the number of the argument with the length
 * or, in a message, the size of a pointer.
 */
enum { ARG_LENGTH, ARG_FORM };

enum address_form {
	ADDRESS_GIVEN,
	ADDRESS_RETURNED, /* the call writes the address, and its length is behind a pointer */
	ADDRESS_IN_MESSAGE = 2, /* the address is in a struct msghdr */
};

/*
 * Turns the argument in R0 into the address of a struct sockaddr, or 0 if the call has none. Leaves
 * that address in FRAME_SPILL too, and its length in FRAME_LENGTH.
 */
static void finish_address(struct generator *gen, const struct fetch *fetch, label failed)
{
	struct assembly *code = &gen->code;
	label none = asm_label(code), fits = asm_label(code), after = asm_label(code);
	int form = fetch->finish_args[ARG_FORM];
	if (form & ADDRESS_RETURNED) {
		frame_load(code, R1, FRAME_RETURN);
		asm_if(code, R1, BPF_JSLT, 0, none);
	}
	if (form & ADDRESS_IN_MESSAGE)
		emit_deref(gen, (struct deref){ 0, fetch->finish_args[ARG_LENGTH], ACCESS_USER },
			   failed);
	asm_if(code, R0, BPF_JEQ, 0, none);
	frame_store(code, FRAME_SPILL, R0);

	emit_argument(gen, R0,
		      form & ADDRESS_IN_MESSAGE ? fetch->index : fetch->finish_args[ARG_LENGTH]);
	if (form != ADDRESS_GIVEN)
		emit_deref(gen,
			   (struct deref){
				   form & ADDRESS_IN_MESSAGE ? fetch->finish_args[ARG_LENGTH] : 0,
				   4, ACCESS_USER },
			   failed);
	asm_extend(code, R0, 4, false);
	if (form & ADDRESS_RETURNED) {
		// The kernel returns the full length even if it has truncated the address.
		label fits_buffer = asm_label(code);
		frame_load(code, R1, FRAME_ADDRESS_CAPACITY);
		asm_if(code, R0, BPF_JLE, R1, fits_buffer);
		asm_move(code, R0, R1);
		asm_place(code, fits_buffer);
	}
	asm_if(code, R0, BPF_JLT, sizeof(sa_family_t), none);
	asm_if(code, R0, BPF_JLE, sizeof(struct sockaddr_storage), fits);
	asm_move(code, R0, sizeof(struct sockaddr_storage));
	asm_place(code, fits);
	frame_store(code, FRAME_LENGTH, R0);
	frame_load(code, R0, FRAME_SPILL);
	asm_goto(code, after);
	asm_place(code, none);
	asm_move(code, R0, 0);
	asm_place(code, after);
}

static void finish_family(struct generator *gen, const struct fetch *fetch, label failed)
{
	label after = asm_label(&gen->code);
	finish_address(gen, fetch, failed);
	asm_if(&gen->code, R0, BPF_JEQ, 0, after);
	emit_deref(gen, (struct deref){ 0, sizeof(sa_family_t), ACCESS_USER }, failed);
	asm_place(&gen->code, after);
}

static void finish_port(struct generator *gen, const struct fetch *fetch, label failed)
{
	struct assembly *code = &gen->code;
	label has_port = asm_label(code), after = asm_label(code);
	finish_family(gen, fetch, failed);
	asm_if(code, R0, BPF_JEQ, AF_INET, has_port);
	asm_if(code, R0, BPF_JEQ, AF_INET6, has_port);
	asm_move(code, R0, 0);
	asm_goto(code, after);
	asm_place(code, has_port);
	asm_move(code, R0, 0);
	frame_load(code, R1, FRAME_LENGTH);
	asm_if(code, R1, BPF_JLT, offsetof(struct sockaddr_in, sin_addr), after);
	frame_load(code, R0, FRAME_SPILL);
	emit_deref(gen, (struct deref){ offsetof(struct sockaddr_in, sin_port), 2, ACCESS_USER },
		   failed);
	asm_from_big_endian(code, R0, 2);
	asm_place(code, after);
}

/* Prints a Unix socket's path as ss does, with @ for each NUL in an abstract name. */
static void render_local_address(struct text *out, const char *path, size_t size)
{
	for (size_t i = 0; i < size && (path[i] || !*path); i++)
		text_putc(out, path[i] ? path[i] : '@');
}

static void render_address(struct text *out, const char *stored, size_t size)
{
	union {
		struct sockaddr_storage any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { 0 };
	memcpy(&address, stored, MIN(size, sizeof(address)));
	char text[INET6_ADDRSTRLEN];
	sa_family_t family = address.any.ss_family;
	if ((family == AF_INET && size < offsetof(struct sockaddr_in, sin_zero)) ||
	    (family == AF_INET6 && size < offsetof(struct sockaddr_in6, sin6_scope_id)))
		text_puts(out, TRUNCATED_TEXT);
	else if (family == AF_INET)
		text_printf(out, "%s:%u",
			    inet_ntop(family, &address.v4.sin_addr, text, sizeof(text)),
			    ntohs(address.v4.sin_port));
	else if (family == AF_INET6)
		text_printf(out, "[%s]:%u",
			    inet_ntop(family, &address.v6.sin6_addr, text, sizeof(text)),
			    ntohs(address.v6.sin6_port));
	else if (family == AF_UNIX)
		render_local_address(out, stored + sizeof(family), size - sizeof(family));
	else
		for (size_t i = sizeof(family); i < size; i++)
			text_hex(out, (unsigned char)stored[i], 2);
}

static const struct {
	const char *name;
	int pointer;
	int form;
} address_calls[] = {
	{ "bind", 1, ADDRESS_GIVEN },
	{ "connect", 1, ADDRESS_GIVEN },
	{ "sendto", 4, ADDRESS_GIVEN },
	{ "sendmsg", 1, ADDRESS_GIVEN | ADDRESS_IN_MESSAGE },
	{ "accept", 1, ADDRESS_RETURNED },
	{ "accept4", 1, ADDRESS_RETURNED },
	{ "getsockname", 1, ADDRESS_RETURNED },
	{ "getpeername", 1, ADDRESS_RETURNED },
	{ "recvfrom", 4, ADDRESS_RETURNED },
	{ "recvmsg", 1, ADDRESS_RETURNED | ADDRESS_IN_MESSAGE },
};

static void add_address(struct event_site *site, int pointer, int form)
{
	static const struct enum_label families[] = {
		{ "AF_UNSPEC", AF_UNSPEC, AF_UNSPEC },
		{ "AF_UNIX", AF_UNIX, AF_UNIX },
		{ "AF_INET", AF_INET, AF_INET },
		{ "AF_INET6", AF_INET6, AF_INET6 },
		{ "AF_NETLINK", AF_NETLINK, AF_NETLINK },
		{ "AF_PACKET", AF_PACKET, AF_PACKET },
		{ "AF_CAN", AF_CAN, AF_CAN },
		{ "AF_VSOCK", AF_VSOCK, AF_VSOCK },
	};
	// The length is the next argument or, in a message, follows a pointer.
	int length = !(form & ADDRESS_IN_MESSAGE)    ? pointer + 1 :
		     site->flags & SYSCALL_IS_COMPAT ? 4 :
						       8;
	struct kernel_event *event =
		&site->events[form & ADDRESS_RETURNED ? PHASE_EXIT : PHASE_ENTRY];
	struct field_fetch field_fetch = {
		.fetch = { FROM_ARGUMENT, pointer, .finish = finish_family,
			   .finish_args = { length, form } },
		.access = ACCESS_USER,
		.may_fail = true,
	};
	kernel_event_add(event,
			 &(struct field){ "family",
					  { SHAPE_NUMBER, STYLE_ENUM, 2, false },
					  .labels = (struct enum_label *)families,
					  .label_count = COUNT_OF(families) },
			 &field_fetch);
	static const struct fetch capacities[] = {
		{ FROM_ARGUMENT, 2, { { 0, 4, ACCESS_USER } }, .deref_count = 1 },
		{ FROM_ARGUMENT, 5, { { 0, 4, ACCESS_USER } }, .deref_count = 1 },
		{ FROM_ARGUMENT, 1, { { 4, 4, ACCESS_USER } }, .deref_count = 1 },
		{ FROM_ARGUMENT, 1, { { 8, 4, ACCESS_USER } }, .deref_count = 1 },
	};
	if (form & ADDRESS_RETURNED)
		site->source_data =
			&capacities[form & ADDRESS_IN_MESSAGE ? 2 + (length == 8) : length == 5];
	field_fetch.fetch.finish = finish_port;
	kernel_event_add(event, &(struct field){ .name = "port", .type = TYPE_INTEGER(2, false) },
			 &field_fetch);
	field_fetch.fetch.finish = finish_address;
	field_fetch.storage = STORE_SIZED_BYTES;
	field_fetch.render = render_address;
	kernel_event_add(event, &(struct field){ .name = "address", .type = TYPE_STRING },
			 &field_fetch);
}

/* Sets FRAME_LENGTH for the two descriptors that a call returns, or for none if it failed. */
static void finish_descriptors(struct generator *gen, const struct fetch *fetch UNUSED,
			       label failed UNUSED)
{
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	frame_store(code, FRAME_LENGTH, 2 * sizeof(int));
	frame_load(code, R1, FRAME_RETURN);
	asm_if(code, R1, BPF_JEQ, 0, after);
	frame_store(code, FRAME_LENGTH, 0);
	asm_move(code, R0, 0);
	asm_place(code, after);
}

void syscall_add_derived(struct event_site *site)
{
	for (size_t i = 0; i < COUNT_OF(address_calls); i++)
		if (strcmp(site->name, address_calls[i].name) == 0)
			add_address(site, address_calls[i].pointer, address_calls[i].form);

	if (is_among(site->name, " pipe pipe2 socketpair "))
		kernel_event_add(&site->events[PHASE_EXIT],
				 &(struct field){ .name = "fds",
						  .type = { SHAPE_ARRAY, STYLE_DECIMAL, 4, true } },
				 &(struct field_fetch){ .fetch = { FROM_ARGUMENT,
								   *site->name == 's' ? 3 : 0,
								   .finish = finish_descriptors },
							.storage = STORE_SIZED_BYTES,
							.access = ACCESS_USER,
							.may_fail = true });
}
