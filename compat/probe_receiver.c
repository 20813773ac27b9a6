#include "compat/probe_receiver.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/event/float_environment.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { PAGE_MIN = 4096, UNWRITTEN_MAX = 4096 };

/* An event that is being put together. It lies in a scratch, whose rest has the copies. */
struct assembly {
	const struct passage *next;
	bool has_passed_length;
	bool is_lost;
	bool is_kept; /* by its thread */
	void *site;
	char *room;
	unsigned spill_count;
	char *spills[DECLARED_FIELDS_MAX]; /* scratches, for fields that did not fit */
	uint64_t values[2 * DECLARED_FIELDS_MAX];
	char copies[];
};

/*
 * A thread keeps its assembly, since the pool's two atomic operations would be a fifth of an event.
 * Nothing is told of a thread's end, so a place goes to the next thread with the same pointer.
 */
static struct keeper {
	_Alignas(64) void *_Atomic thread;
	struct assembly *_Atomic idle;
} keepers[SCRATCH_POOL_SLOTS];

static always_inline struct assembly *assembly_take(void)
{
	struct keeper *keeper = &keepers[scratch_home_slot()];
	void *self = __builtin_thread_pointer(), *owner = load_relaxed(&keeper->thread);
	// A signal handler that comes between these two has finished with it before we go on.
	struct assembly *assembly = owner == self ? load_relaxed(&keeper->idle) : NULL;
	if (likely(assembly)) {
		store_relaxed(&keeper->idle, NULL);
		atomic_signal_fence(memory_order_seq_cst);
	} else if ((assembly = (struct assembly *)scratch_take())) {
		assembly->is_kept = !owner &&
				    atomic_compare_exchange_strong(&keeper->thread, &owner, self);
	}
	return assembly;
}

static always_inline void assembly_return(struct assembly *assembly)
{
	if (likely(assembly->is_kept))
		atomic_store_explicit(&keepers[scratch_home_slot()].idle, assembly,
				      memory_order_release);
	else
		scratch_return((char *)assembly);
}

static uint64_t narrow(const struct passage *field, uint64_t word)
{
	return field->form == FORM_FLOAT ? float_narrow(word) : word;
}

/* An event that has only numbers takes a single call. */
static void send(const struct ust_notifier *notifier, const uint64_t *words,
		 const struct ust_call *call, void *more)
{
	(void)more;
	const struct translation *translation = &((const struct receiver *)notifier)->translation;
	if (!weft_on_(translation->event))
		return;
	uint64_t values[DECLARED_FIELDS_MAX];
	for (unsigned i = 0; translation->has_floats && i < translation->count; i++)
		values[i] = narrow(&translation->fields[i], words[i]);
	weft_compat_emit(translation->event, translation->has_floats ? values : words,
			 CALLER_OF_THIS, call->site);
}

/* NULL if no session wants the event, or it is lost. */
static always_inline struct assembly *assembly_create(const struct translation *translation,
						      void *site)
{
	if (!weft_on_(translation->event))
		return NULL;
	struct assembly *assembly = assembly_take();
	if (unlikely(!assembly)) {
		weft_compat_lose(translation->event);
		return NULL;
	}
	assembly->next = translation->fields;
	assembly->has_passed_length = assembly->is_lost = false;
	assembly->site = site;
	assembly->room = assembly->copies;
	assembly->spill_count = 0;
	return assembly;
}

/* Lowers size to what fits, which is more than an event holds. NULL if there is no memory. */
static always_inline char *take_room(struct assembly *assembly, size_t *size)
{
	char *room = assembly->room;
	if (likely(*size <= (size_t)((char *)assembly + SCRATCH_SIZE - room))) {
		assembly->room += *size;
		return room;
	}
	*size = MIN(*size, SCRATCH_SIZE);
	if ((room = scratch_take()))
		assembly->spills[assembly->spill_count++] = room;
	assembly->is_lost |= !room;
	return room;
}

static void keep_run(struct assembly *assembly, const struct passage *field, char *copy,
		     size_t size)
{
	for (size_t at = 0; field->is_swapped && at < size; at++) {
		size_t other = at ^ (field->size - 1);
		char byte = copy[at];
		if (other > at) {
			copy[at] = copy[other];
			copy[other] = byte;
		}
	}
	assembly->values[field->value] = (uintptr_t)copy;
	assembly->values[field->value + 1] = field->form == FORM_FIXED_TEXT ?
						     strnlen(copy, size) :
						     size >> __builtin_ctz(field->size);
}

/* Through the kernel, since it may have been freed. */
static void peek_field(struct assembly *assembly, const struct passage *field,
		       const uint64_t *words)
{
	bool is_string = field->form == FORM_STRING;
	char *data = (char *)words[!is_string];
	size_t size = is_string ? UNWRITTEN_MAX :
				  MIN(*words, UNWRITTEN_MAX / field->size) * field->size,
	       whole = size + 1, first = MIN(size, PAGE_MIN - (uintptr_t)data % PAGE_MIN);
	char *copy = take_room(assembly, &whole);
	if (!copy)
		return;
	int saved = errno;
	size = !data ? 0 :
		       sys_read_own_memory(copy, size,
					   (struct iovec[]){ { data, first },
							     { data + first, size - first } },
					   2);
	errno = saved;
	copy[size] = '\0';
	if (is_string)
		assembly->values[field->value] = data ? (uintptr_t)copy : 0;
	else
		keep_run(assembly, field, copy, size - size % field->size);
}

/* Only a filter is shown the fields that are not written. The assembly goes on in the call. */
static int rejects(const struct ust_target *target, const uint64_t *words, struct ust_call *call,
		   void *more)
{
	(void)more;
	const struct translation *translation =
		&((const struct receiver *)target->child)->translation;
	struct assembly *assembly = call->site = assembly_create(translation, call->site);
	for (const struct passage *field = translation->fields; assembly && field->size; field++) {
		if (field->is_unwritten && field->form < FORM_STRING)
			assembly->values[field->value] = narrow(field, words[field->value]);
		else if (field->is_unwritten)
			peek_field(assembly, field, words + field->value);
	}
	return !assembly;
}

static int begin(struct ust_record *record)
{
	const struct translation *translation =
		&((const struct receiver *)record->recorder)->translation;
	record->ours = translation->has_unwritten ?
			       record->call->site :
			       assembly_create(translation, record->call->site);
	return record->ours ? 0 : -1;
}

/* NULL if it is a length that comes next, or nothing. */
static always_inline const struct passage *take_field(struct assembly *assembly)
{
	const struct passage *field = assembly->next;
	while (unlikely(field->is_unwritten))
		field++;
	assembly->has_passed_length = field->has_length && !assembly->has_passed_length;
	if (unlikely(assembly->has_passed_length || !field->size))
		return NULL;
	assembly->next = field + 1;
	return field;
}

static always_inline uint64_t widen(const struct passage *field, const void *data)
{
	uint64_t word = 0;
	// With sizes that the compiler knows, none is a call.
	if (field->size == 4)
		memcpy(&word, data, 4);
	else if (field->size == 8)
		memcpy(&word, data, 8);
	else if (field->size == 2)
		memcpy(&word, data, 2);
	else
		memcpy(&word, data, 1);
	if (field->is_swapped)
		word = __builtin_bswap64(word) >> (64 - 8 * field->size);
	return number_widen(word, field->size, field->is_signed);
}

static __attribute__((noinline)) void copy_run(struct assembly *assembly,
					       const struct passage *field, const void *data,
					       size_t size, bool is_padded)
{
	size = data ? size : 0;
	char *copy = take_room(assembly, &size);
	if (copy && data && is_padded)
		strncpy(copy, data, size);
	else if (copy && data)
		memcpy(copy, data, size);
	if (copy)
		keep_run(assembly, field, copy, size);
}

static void write_bytes(struct ust_record *record, const void *data, size_t size, size_t unused)
{
	(void)unused;
	struct assembly *assembly = record->ours;
	const struct passage *field = take_field(assembly);
	if (likely(field && field->form < FORM_STRING))
		assembly->values[field->value] = widen(field, data);
	else if (field)
		copy_run(assembly, field, data, size, false);
}

/* What follows a NUL need not be there to read. */
static void write_padded(struct ust_record *record, const char *text, size_t size)
{
	const struct passage *field = take_field(record->ours);
	if (field)
		copy_run(record->ours, field, text, size, true);
}

static always_inline void finish(struct ust_record *record, CALLER_PARAMETERS)
{
	struct assembly *assembly = record->ours;
	struct weft_event_ *event = ((const struct receiver *)record->recorder)->translation.event;
	record->ours = NULL;
	if (unlikely(assembly->is_lost))
		weft_compat_lose(event);
	else
		weft_compat_emit(event, assembly->values, ip, sp, fp, assembly->site);
	while (unlikely(assembly->spill_count))
		scratch_return(assembly->spills[--assembly->spill_count]);
	assembly_return(assembly);
}

/* The size is of an earlier evaluation. The last field needs no copy. */
static void write_string(struct ust_record *record, const char *text, size_t size)
{
	struct assembly *assembly = record->ours;
	const struct passage *field = take_field(assembly);
	if (field && !field[1].size) {
		assembly->values[field->value] = (uintptr_t)text;
		finish(record, CALLER_OF_THIS);
		return;
	}
	char *copy = field ? take_room(assembly, &size) : NULL;
	if (unlikely(!copy))
		return;
	size = strnlen(text, size - 1);
	*(char *)mempcpy(copy, text, size) = '\0';
	assembly->values[field->value] = (uintptr_t)copy;
}

static void end(struct ust_record *record)
{
	if (record->ours)
		finish(record, CALLER_OF_THIS);
}

static const struct ust_session session = { sizeof(session), .is_active = true };
static const struct ust_channel_state state = { sizeof(state), .is_enabled = true, &session };
static const struct ust_writer writer = { sizeof(writer), .begin = begin, end,
					  write_bytes,	  write_string,	  write_padded };
static const struct ust_channel channel = { sizeof(channel), &state, .writer = &writer };

void receiver_init(struct receiver *receiver, const char *provider, const struct ust_event *event)
{
	translation_init(&receiver->translation, provider, event);
	bool copies = receiver->translation.has_pointers;
	if (copies)
		receiver->recorder = (struct ust_recorder){ sizeof(receiver->recorder),
							    &receiver->target,
							    .channel = &channel };
	else
		receiver->notifier = (struct ust_notifier){ sizeof(receiver->notifier),
							    &receiver->target, .captures = true,
							    send };
	receiver->target = (struct ust_target){
		sizeof(receiver->target),
		.kind = copies ? UST_RECORDER : UST_NOTIFIER,
		.child = receiver,
		.is_enabled = true,
		.has_filter = copies && receiver->translation.has_unwritten,
		.rejects = rejects,
	};
}
