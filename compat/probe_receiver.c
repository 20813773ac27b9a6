/* The callbacks that an LTTng probe calls to hand over an event's fields. */
#include "compat/probe_receiver.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/event/float_environment.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { PAGE_MIN = 4096, UNWRITTEN_MAX = 4096 };

/*
 * An event whose fields a probe is still handing over. It lies at the start of a scratch buffer,
 * and the rest of that buffer holds the copies of its fields.
 */
struct pending_event {
	const struct field_format *next;
	bool has_passed_length;
	bool is_lost;
	bool is_cached; /* the buffer goes back to its thread's cache slot, and not to the pool */
	void *site;
	char *room;
	unsigned spill_count;
	/* More scratch buffers, for fields that did not fit. */
	char *spills[DECLARED_FIELDS_MAX];
	uint64_t values[2 * DECLARED_FIELDS_MAX];
	char copies[];
};

/*
 * Each thread caches a buffer for its pending event, since the scratch pool's two atomic operations
 * would be a fifth of an event's cost. No code runs when a thread ends, so its slot passes to the
 * next thread with the same thread pointer.
 */
static struct cache_slot {
	_Alignas(64) void *_Atomic thread;
	struct pending_event *_Atomic idle;
} cache[SCRATCH_POOL_SLOTS];

static always_inline struct pending_event *pending_event_take(void)
{
	struct cache_slot *slot = &cache[scratch_home_slot()];
	void *self = __builtin_thread_pointer(), *owner = load_relaxed(&slot->thread);
	// A signal handler that comes between this load and the store has returned the buffer by
	// the time that we go on.
	struct pending_event *pending = owner == self ? load_relaxed(&slot->idle) : NULL;
	if (likely(pending)) {
		store_relaxed(&slot->idle, NULL);
		atomic_signal_fence(memory_order_seq_cst);
	} else if ((pending = (struct pending_event *)scratch_take())) {
		pending->is_cached = !owner &&
				     atomic_compare_exchange_strong(&slot->thread, &owner, self);
	}
	return pending;
}

static always_inline void pending_event_return(struct pending_event *pending)
{
	if (likely(pending->is_cached))
		atomic_store_explicit(&cache[scratch_home_slot()].idle, pending,
				      memory_order_release);
	else
		scratch_return((char *)pending);
}

static uint64_t narrow(const struct field_format *field, uint64_t word)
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

/* Begins an event. Returns NULL if no recorder selects the event, or if it is lost. */
static always_inline struct pending_event *pending_event_create(
	const struct translation *translation, void *site)
{
	if (!weft_on_(translation->event))
		return NULL;
	struct pending_event *pending = pending_event_take();
	if (unlikely(!pending)) {
		weft_compat_lose(translation->event);
		return NULL;
	}
	pending->next = translation->fields;
	pending->has_passed_length = pending->is_lost = false;
	pending->site = site;
	pending->room = pending->copies;
	pending->spill_count = 0;
	return pending;
}

/*
 * Returns room for a copy of `*size` bytes, or NULL if there is no memory. It lowers `*size` to
 * that of a scratch buffer, which is still more than an event holds.
 */
static always_inline char *take_room(struct pending_event *pending, size_t *size)
{
	char *room = pending->room;
	if (likely(*size <= (size_t)((char *)pending + SCRATCH_SIZE - room))) {
		pending->room += *size;
		return room;
	}
	*size = MIN(*size, SCRATCH_SIZE);
	if ((room = scratch_take()))
		pending->spills[pending->spill_count++] = room;
	pending->is_lost |= !room;
	return room;
}

static void set_array(struct pending_event *pending, const struct field_format *field, char *copy,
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
	pending->values[field->value] = (uintptr_t)copy;
	pending->values[field->value + 1] = field->form == FORM_FIXED_TEXT ?
						    strnlen(copy, size) :
						    size >> __builtin_ctz(field->size);
}

/*
 * Copies a field that only filters see. It reads through the kernel, since the field may have been
 * freed.
 */
static void copy_unwritten_field(struct pending_event *pending, const struct field_format *field,
				 const uint64_t *words)
{
	bool is_string = field->form == FORM_STRING;
	char *data = (char *)words[!is_string];
	size_t size = is_string ? UNWRITTEN_MAX :
				  MIN(*words, UNWRITTEN_MAX / field->size) * field->size,
	       whole = size + 1, first = MIN(size, PAGE_MIN - (uintptr_t)data % PAGE_MIN);
	char *copy = take_room(pending, &whole);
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
		pending->values[field->value] = data ? (uintptr_t)copy : 0;
	else
		set_array(pending, field, copy, size - size % field->size);
}

/*
 * Poses as a filter, since only a filter is shown the unwritten fields. The pending event is passed
 * on to begin() in `call->site`.
 */
static int rejects(const struct ust_target *target, const uint64_t *words, struct ust_call *call,
		   void *more)
{
	(void)more;
	const struct translation *translation =
		&((const struct receiver *)target->child)->translation;
	struct pending_event *pending = call->site = pending_event_create(translation, call->site);
	for (const struct field_format *field = translation->fields; pending && field->size;
	     field++) {
		if (field->is_unwritten && field->form < FORM_STRING)
			pending->values[field->value] = narrow(field, words[field->value]);
		else if (field->is_unwritten)
			copy_unwritten_field(pending, field, words + field->value);
	}
	return !pending;
}

static int begin(struct ust_record *record)
{
	const struct translation *translation =
		&((const struct receiver *)record->recorder)->translation;
	record->tracer_data = translation->has_unwritten ?
				      record->call->site :
				      pending_event_create(translation, record->call->site);
	return record->tracer_data ? 0 : -1;
}

/* Returns the field that the probe is writing, or NULL if this write is a length or is surplus. */
static always_inline const struct field_format *take_field(struct pending_event *pending)
{
	const struct field_format *field = pending->next;
	while (unlikely(field->is_unwritten))
		field++;
	pending->has_passed_length = field->has_length && !pending->has_passed_length;
	if (unlikely(pending->has_passed_length || !field->size))
		return NULL;
	pending->next = field + 1;
	return field;
}

static always_inline uint64_t widen(const struct field_format *field, const void *data)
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

static __attribute__((noinline)) void copy_array(struct pending_event *pending,
						 const struct field_format *field, const void *data,
						 size_t size, bool is_padded)
{
	size = data ? size : 0;
	char *copy = take_room(pending, &size);
	if (copy && data && is_padded)
		strncpy(copy, data, size);
	else if (copy && data)
		memcpy(copy, data, size);
	if (copy)
		set_array(pending, field, copy, size);
}

static void write_bytes(struct ust_record *record, const void *data, size_t size, size_t unused)
{
	(void)unused;
	struct pending_event *pending = record->tracer_data;
	const struct field_format *field = take_field(pending);
	if (likely(field && field->form < FORM_STRING))
		pending->values[field->value] = widen(field, data);
	else if (field)
		copy_array(pending, field, data, size, false);
}

/* Receives text of a fixed size. The bytes after a NUL in it may not be readable. */
static void write_padded(struct ust_record *record, const char *text, size_t size)
{
	const struct field_format *field = take_field(record->tracer_data);
	if (field)
		copy_array(record->tracer_data, field, text, size, true);
}

static always_inline void finish(struct ust_record *record, CALLER_PARAMETERS)
{
	struct pending_event *pending = record->tracer_data;
	struct weft_event_ *event = ((const struct receiver *)record->recorder)->translation.event;
	record->tracer_data = NULL;
	if (unlikely(pending->is_lost))
		weft_compat_lose(event);
	else
		weft_compat_emit(event, pending->values, ip, sp, fp, pending->site);
	while (unlikely(pending->spill_count))
		scratch_return(pending->spills[--pending->spill_count]);
	pending_event_return(pending);
}

/*
 * Receives a string. `size` comes from an earlier evaluation of the field, so the string may have
 * changed since. If it is the last field, the event is emitted at once, with no copy.
 */
static void write_string(struct ust_record *record, const char *text, size_t size)
{
	struct pending_event *pending = record->tracer_data;
	const struct field_format *field = take_field(pending);
	if (field && !field[1].size) {
		pending->values[field->value] = (uintptr_t)text;
		finish(record, CALLER_OF_THIS);
		return;
	}
	char *copy = field ? take_room(pending, &size) : NULL;
	if (unlikely(!copy))
		return;
	size = strnlen(text, size - 1);
	*(char *)mempcpy(copy, text, size) = '\0';
	pending->values[field->value] = (uintptr_t)copy;
}

static void end(struct ust_record *record)
{
	if (record->tracer_data)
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
