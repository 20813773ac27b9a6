/* SPDX-License-Identifier: MIT */
/*
 * Weft's tracepoints, for C11 and C++17 with gcc or clang.
 *
 * Declare each event or span once, and emit it wherever you like:
 *
 *	WEFT_EVENT(shop, order, WEFT_U64(id), WEFT_STRING(item), WEFT_F64(price));
 *	WEFT_SPAN(shop, checkout, WEFT_U64(id));
 *
 *	void checkout(uint64_t id)
 *	{
 *		weft_scope(shop, checkout, id);
 *		weft_trace(shop, order, id, "tea", 4.5);
 *	}
 *
 * Then build the program, and watch its events:
 *
 *	cc shop.c $(pkg-config --cflags --libs weft) -o shop
 *	weft watch -- ./shop
 *
 * An event is off, and costs one comparison, until a rule of a running recorder selects it.
 * Emitting cannot fail: an event for which there is no room is counted as lost. Events and spans
 * are safe in any thread and in signal handlers. Define WEFT_DISABLE before including this header
 * to compile all tracing out. The manual begins at libweft(3).
 *
 * Names that end in an underscore serve the macros. They are part of libweft's binary interface,
 * but programs must not use them directly.
 */
#ifndef WEFT_H
#define WEFT_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* Log levels, from the most severe to the least. A rule can select events by their level. */
#define WEFT_EMERG		0
#define WEFT_ALERT		1
#define WEFT_CRIT		2
#define WEFT_ERR		3
#define WEFT_WARNING		4
#define WEFT_NOTICE		5
#define WEFT_INFO		6
#define WEFT_DEBUG_SYSTEM	7
#define WEFT_DEBUG_PROGRAM	8
#define WEFT_DEBUG_PROCESS	9
#define WEFT_DEBUG_MODULE	10
#define WEFT_DEBUG_UNIT		11
#define WEFT_DEBUG_FUNCTION	12
#define WEFT_DEBUG_LINE		13
#define WEFT_DEBUG		14

/*
 * Declares the event provider:name, with 0 to 16 of the fields below, at the level WEFT_DEBUG_LINE.
 * A declaration goes at file or namespace scope, and may be in a header that many files include.
 */
#define WEFT_EVENT(provider, name, ...) \
	WEFT_DECLARE_(event, WEFT_DEBUG_LINE, provider##_weft_##name, #provider "." #name, \
		      ##__VA_ARGS__, WEFT_NO_FIELDS_)
/* Declares an event as WEFT_EVENT does, but at `level`, which is one of the levels above. */
#define WEFT_EVENT_AT(level, provider, name, ...) \
	WEFT_DECLARE_(event, level, provider##_weft_##name, #provider "." #name, \
		      ##__VA_ARGS__, WEFT_NO_FIELDS_)
/*
 * Declares a span, which times a piece of work with two events. provider:name_entry has span_id and
 * the given fields. provider:name_exit has span_id, duration (in nanoseconds) and ret. No field may
 * have one of those three names.
 */
#define WEFT_SPAN(provider, name, ...) \
	WEFT_DECLARE_(span, WEFT_DEBUG_LINE, provider##_weft_##name, #provider "." #name, \
		      ##__VA_ARGS__, WEFT_NO_FIELDS_)

/*
 * Fields that take one argument when the event is emitted. WEFT_HEX32 and WEFT_HEX64 are unsigned
 * integers that are shown in hex. WEFT_PTR records an address, and not what it points to.
 * WEFT_STRING records a C string, or "(null)" for NULL. WEFT_ENUM records a number with the labels
 * of a WEFT_ENUM_TYPE.
 */
#define WEFT_U8(name)		(INT,    "u8",     #name, weft_field_##name, uint8_t)
#define WEFT_U16(name)		(INT,    "u16",    #name, weft_field_##name, uint16_t)
#define WEFT_U32(name)		(INT,    "u32",    #name, weft_field_##name, uint32_t)
#define WEFT_U64(name)		(INT,    "u64",    #name, weft_field_##name, uint64_t)
#define WEFT_I8(name)		(INT,    "i8",     #name, weft_field_##name, int8_t)
#define WEFT_I16(name)		(INT,    "i16",    #name, weft_field_##name, int16_t)
#define WEFT_I32(name)		(INT,    "i32",    #name, weft_field_##name, int32_t)
#define WEFT_I64(name)		(INT,    "i64",    #name, weft_field_##name, int64_t)
#define WEFT_HEX32(name)	(INT,    "hex32",  #name, weft_field_##name, uint32_t)
#define WEFT_HEX64(name)	(INT,    "hex64",  #name, weft_field_##name, uint64_t)
#define WEFT_BOOL(name)		(INT,    "bool",   #name, weft_field_##name, WEFT_BOOL_)
#define WEFT_F32(name)		(FLOAT,  "f32",    #name, weft_field_##name, float)
#define WEFT_F64(name)		(FLOAT,  "f64",    #name, weft_field_##name, double)
#define WEFT_PTR(name)		(POINTER, "ptr",   #name, weft_field_##name, volatile void)
#define WEFT_STRING(name)	(POINTER, "string", #name, weft_field_##name, char)
#define WEFT_ENUM(type, name)	(ENUM, "enum_" #type, #name, weft_field_##name, weft_enum_##type)

/*
 * Fields that take two arguments: a pointer and a count. WEFT_TEXT and WEFT_BYTES count bytes, and
 * the text needs no NUL. WEFT_ARRAY(U32, name) counts elements, and any type of number or PTR may
 * take the place of U32.
 *
 * An event's fields hold up to 64 KiB together. Beyond that, the longest fields are truncated.
 */
#define WEFT_TEXT(name)		(RUN,    "text",   #name, weft_field_##name, char)
#define WEFT_BYTES(name)	(RUN,    "bytes",  #name, weft_field_##name, void)
#define WEFT_ARRAY(type, name)	WEFT_ARRAY_(#name, weft_field_##name, WEFT_OF_##type##_)

/*
 * Declares the labels of the WEFT_ENUM fields of `type`:
 *
 *	WEFT_ENUM_TYPE(state, WEFT_LABEL("shut", 0), WEFT_LABEL("open", 1));
 *	WEFT_EVENT(door, moved, WEFT_ENUM(state, now));
 */
#define WEFT_ENUM_TYPE(type, ...)	WEFT_ENUM_TYPE_(weft_enum_##type, __VA_ARGS__)
#define WEFT_LABEL(label, value)	{ label, WEFT_CAST_(int64_t, value) }

/*
 * Emits an event, with the arguments of its fields in the order of the declaration. The arguments
 * are evaluated only while a rule selects the event.
 */
#define weft_trace(provider, name, ...) \
	(WEFT_CHECK_(weft_check_##provider##_weft_##name, ##__VA_ARGS__) \
	 WEFT_ON_(weft_event_##provider##_weft_##name) \
		? (weft_trace_##provider##_weft_##name)(0, ##__VA_ARGS__) : (void)0)

/*
 * Evaluates to true while a rule selects the event or span, whatever the rule's filter. Use it to
 * skip work that only the event needs.
 */
#define weft_enabled(provider, name) WEFT_ON_(weft_event_##provider##_weft_##name)

/* Begins a span, with the arguments of its fields, and ends it when the block is left. */
#define weft_scope(provider, name, ...) \
	WEFT_SCOPE_(WEFT_JOIN_(weft_scope_, __COUNTER__), provider##_weft_##name, ##__VA_ARGS__)

/*
 * Begins a span that is not tied to a block, and returns its struct weft_span. End the span with
 * weft_exit() or weft_exit_with():
 *
 *	struct weft_span span = weft_enter(shop, checkout, id);
 *	weft_exit_with(&span, pay(id));
 */
#define weft_enter(provider, name, ...) \
	(WEFT_CHECK_(weft_check_##provider##_weft_##name, ##__VA_ARGS__) \
	 WEFT_ON_(weft_event_##provider##_weft_##name) \
		? (weft_enter_##provider##_weft_##name)(0, ##__VA_ARGS__) : weft_no_span_())

/*
 * The next two macros emit a message that is formatted as by printf(), and need no declaration.
 * weft_tracef() emits weft:tracef at the level WEFT_DEBUG. weft_tracelog() emits weft:tracelog at
 * `level`, with the file, line and function. Unlike the other macros, they are not safe in signal
 * handlers.
 */
#define weft_tracef(...) \
	WEFT_PRINTF_("tracef", "14.weft.tracef.string.msg", -1, WEFT_NULL_, 0, WEFT_NULL_, \
		     __VA_ARGS__)
#define weft_tracelog(level, ...) \
	WEFT_PRINTF_("tracelog", "any.weft.tracelog.string.msg.string.file.i32.line.string.func", \
		     weft_log_level_(level), __FILE__, __LINE__, __func__, __VA_ARGS__)

/*
 * A span in progress. Its contents are private. It may be moved to another address, and ended on
 * another thread. A span that is all zeros counts as already ended.
 */
struct weft_span {
	const void *binding_;
	char state_[256 - sizeof(void *)];
};

/*
 * The types below describe events that are defined at run time, as bindings to other languages
 * need. See weft_define(), near the end of this file. A definition carries its own size and that of
 * its fields, so that later versions can add members.
 */

/* A label of an enum field, which names the values from `low` to `high`, both included. */
struct weft_range {
	const char *name;
	int64_t low;
	int64_t high;
};

/* A flag for a field that filters, keys and captures can use, but that is left out of traces. */
#define WEFT_UNWRITTEN 1

/* One field of an event that is defined at run time. weft_define(3) lists the types. */
struct weft_field {
	const char *name;
	const char *type;	/* such as "u64", "string" or "f32[]" */
	uint32_t flags;		/* 0 or WEFT_UNWRITTEN */
	/*
	 * The field's length if that is fixed, or else 0. It is in elements for an array, and in
	 * bytes for text or bytes.
	 */
	uint32_t length;
	const struct weft_range *labels; /* an enum's labels; unused for other types */
	size_t label_count;
};

/* The event provider:name, for weft_define(). Names consist of letters, digits and underscores. */
struct weft_definition {
	size_t size;		/* sizeof(struct weft_definition) */
	const char *provider;
	const char *name;
	int32_t level;		/* from WEFT_EMERG to WEFT_DEBUG */
	uint32_t flags;		/* must be 0 */
	const struct weft_field *fields;
	size_t field_count;
	size_t field_size;	/* sizeof(struct weft_field) */
};

/* The value of one field, for weft_defined_emit(). The field's type says which member to set. */
struct weft_value {
	union {
		uint64_t bits;
		int64_t integer;
		double real;	/* for both f64 and f32 */
		const void *pointer;
	} as;
	/* The value's length: in elements for an array, and in bytes for text or bytes. */
	size_t count;
};

/* An event that weft_define() has created. Its contents are private. */
struct weft_defined;

/* ---- The rest is implementation, except for the functions whose names do not end in _. ---- */

#ifdef __cplusplus
#define WEFT_BOOL_		bool
#define WEFT_NULL_		nullptr
#define WEFT_ASSERT_		static_assert
#define WEFT_CAST_(type, value)	static_cast<type>(value)
#define WEFT_ADDRESS_(pointer)	reinterpret_cast<uintptr_t>(pointer)
#define WEFT_EXTERN_		extern "C"
#define WEFT_INLINE_ \
	static inline __attribute__((__always_inline__, unused, no_instrument_function))
#else
#define WEFT_BOOL_		_Bool
#define WEFT_NULL_		NULL
#define WEFT_ASSERT_		_Static_assert
#define WEFT_CAST_(type, value)	((type)(value))
#define WEFT_ADDRESS_(pointer)	((uintptr_t)(pointer))
#define WEFT_EXTERN_		extern
/* In C the helpers are not static, since a program's inline function may not call a static one. */
#define WEFT_INLINE_ \
	extern __inline__ __attribute__((gnu_inline, __always_inline__, no_instrument_function))
#endif

/* Calls bypass the PLT, so that a first event in a signal handler runs no dynamic linker. */
#if __has_attribute(noplt)
#define WEFT_API_ WEFT_EXTERN_ __attribute__((visibility("default"), noplt))
#else
#define WEFT_API_ WEFT_EXTERN_ __attribute__((visibility("default")))
#endif

#define WEFT_JOIN_(a, b)	WEFT_JOIN2_(a, b)
#define WEFT_JOIN2_(a, b)	a##b

/* One label of an enum. A list of labels ends with one whose `label` is NULL. */
struct weft_label_ {
	const char *label;
	int64_t value;
};

/*
 * The state of one declared event. Each executable or shared library has its own, and only libweft
 * writes to it. The generation is a shared counter that rises whenever the rules may have changed.
 */
struct weft_event_ {
	const uint64_t *generation;	/* points to the current generation */
	uint64_t off_at;		/* the last generation that left the event off */
	/*
	 * Points to libweft's binding, which lists the recorders to which the event goes. The
	 * binding's first word is the generation for which it is valid.
	 */
	const uint64_t *binding;
	const char *declaration;
	const struct weft_label_ *const *labels; /* a list of labels for each WEFT_ENUM field */
	uint64_t reserved;
};

/*
 * The initial state of an event. `generation` points to the event's own `reserved` word, which
 * differs from `off_at`, so that the event's first call goes to weft_bind_().
 */
#define WEFT_UNBOUND_(event, declaration, labels) \
	{ &(event).reserved, UINT64_MAX - 1, WEFT_NULL_, declaration, labels, UINT64_MAX }

/*
 * libweft's entry points. weft_bind_() matches an event against the current rules, and returns
 * whether any selects it. `values` has one word for each argument of the event.
 */
WEFT_API_ int weft_bind_(struct weft_event_ *event);
WEFT_API_ void weft_emit_(struct weft_event_ *event, const uint64_t *values);
WEFT_API_ void weft_begin_(struct weft_event_ *event, const uint64_t *values,
			   struct weft_span *span);
WEFT_API_ void weft_end_(struct weft_span *span, int64_t ret);
/* The next two functions serve weft_tracelog() and, with a `level` of -1, weft_tracef(). */
WEFT_API_ int weft_log_on_(int level);
WEFT_API_ __attribute__((format(printf, 5, 6))) void
weft_log_(int level, const char *file, int line, const char *func, const char *format, ...);

/* Returns whether a rule selects `event`. It calls libweft only if the rules have changed. */
WEFT_INLINE_ WEFT_BOOL_ weft_on_(struct weft_event_ *event)
{
	uint64_t generation = __atomic_load_n(__atomic_load_n(&event->generation, __ATOMIC_RELAXED),
					      __ATOMIC_RELAXED);
	if (__builtin_expect(generation == __atomic_load_n(&event->off_at, __ATOMIC_RELAXED), 1))
		return 0;
	{
		const uint64_t *binding = __atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
		return (binding && __atomic_load_n(binding, __ATOMIC_RELAXED) == generation) ||
		       weft_bind_(event);
	}
}

WEFT_INLINE_ uint64_t weft_bits_float_(float value)
{
	uint32_t bits;
	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

WEFT_INLINE_ uint64_t weft_bits_double_(double value)
{
	uint64_t bits;
	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

WEFT_INLINE_ int weft_log_level_(int level)
{
	return level < WEFT_EMERG ? WEFT_EMERG : level > WEFT_DEBUG ? WEFT_DEBUG : level;
}

WEFT_INLINE_ struct weft_span weft_no_span_(void)
{
	struct weft_span span;
	span.binding_ = WEFT_NULL_;
	return span;
}

#ifdef __cplusplus
/* The parameter type of a WEFT_ENUM field, which lets an enum class be passed without a cast. */
extern "C++" {
struct weft_enum_value_ {
	template <typename T, typename = char[__is_enum(T) ? 1 : -1]>
	constexpr weft_enum_value_(T from) : value(static_cast<int64_t>(from)) {}
	constexpr weft_enum_value_(int64_t from) : value(from) {}
	constexpr operator int64_t() const { return value; }
	int64_t value;
};
}
#else
typedef int64_t weft_enum_value_;
#endif

/*
 * Each field macro expands to a tuple of five: how the value is passed (RUN is a pointer and a
 * count), the type's name, the field's name, the name of the generated function's parameter, and
 * the C type.
 */
#define WEFT_ARRAY_(name, id, of)	WEFT_ARRAY2_(name, id, of)
#define WEFT_ARRAY2_(name, id, code, type) (RUN, "array_" code, name, id, type)
#define WEFT_OF_U8_	"u8", uint8_t
#define WEFT_OF_U16_	"u16", uint16_t
#define WEFT_OF_U32_	"u32", uint32_t
#define WEFT_OF_U64_	"u64", uint64_t
#define WEFT_OF_I8_	"i8", int8_t
#define WEFT_OF_I16_	"i16", int16_t
#define WEFT_OF_I32_	"i32", int32_t
#define WEFT_OF_I64_	"i64", int64_t
#define WEFT_OF_HEX32_	"hex32", uint32_t
#define WEFT_OF_HEX64_	"hex64", uint64_t
#define WEFT_OF_BOOL_	"bool", WEFT_BOOL_
#define WEFT_OF_F32_	"f32", float
#define WEFT_OF_F64_	"f64", double
#define WEFT_OF_PTR_	"ptr", weft_pointer_
typedef void *weft_pointer_;

/*
 * Field lists are padded with WEFT_NONE_ to a fixed length, so that no macro has to count them.
 * WEFT_EACH_ applies `op` to each of the first 16 tuples.
 */
#define WEFT_NONE_	(NONE, , , , )
#define WEFT_NONE6_	WEFT_NONE_, WEFT_NONE_, WEFT_NONE_, WEFT_NONE_, WEFT_NONE_, WEFT_NONE_
#define WEFT_NO_FIELDS_	WEFT_NONE6_, WEFT_NONE6_, WEFT_NONE6_
#define WEFT_EACH_(op, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...) \
	op a op b op c op d op e op f op g op h op i op j op k op l op m op n op o op p
#define WEFT_17TH_(op, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, ...) op q

/*
 * WEFT_PICK_<shape>_ chooses one of six alternatives. They are, in order, for no field, an integer,
 * a float, a pointer, an enum, and a pointer with a count.
 */
#define WEFT_PICK_NONE_(a, b, c, d, e, f)	WEFT_OPEN_ a
#define WEFT_PICK_INT_(a, b, c, d, e, f)	WEFT_OPEN_ b
#define WEFT_PICK_FLOAT_(a, b, c, d, e, f)	WEFT_OPEN_ c
#define WEFT_PICK_POINTER_(a, b, c, d, e, f)	WEFT_OPEN_ d
#define WEFT_PICK_ENUM_(a, b, c, d, e, f)	WEFT_OPEN_ e
#define WEFT_PICK_RUN_(a, b, c, d, e, f)	WEFT_OPEN_ f
#define WEFT_OPEN_(...)				__VA_ARGS__
#define WEFT_IF_FIELD_(shape, x)		WEFT_PICK_##shape##_((), x, x, x, x, x)

/* Operations for WEFT_EACH_. Each expands to one field's share of a part of the declaration. */
#define WEFT_DO_TEXT_(shape, code, name, id, type)	WEFT_IF_FIELD_(shape, ("." code "." name))
#define WEFT_DO_MEMBER_(shape, code, name, id, type)	WEFT_IF_FIELD_(shape, (char id;))
#define WEFT_DO_ABSENT_(shape, code, name, id, type)	WEFT_IF_FIELD_(shape, (!)) 1
#define WEFT_DO_LABELS_(shape, code, name, id, type) \
	WEFT_PICK_##shape##_((), (), (), (), (type,), ())
#define WEFT_DO_PARAMETER_(shape, code, name, id, type) \
	WEFT_PICK_##shape##_((), (, type id), (, type id), (, const type *id), \
			     (, weft_enum_value_ id), (, const type *id, size_t count_##id))
#define WEFT_DO_VALUE_(shape, code, name, id, type) \
	WEFT_PICK_##shape##_((), (WEFT_CAST_(uint64_t, id),), (weft_bits_##type##_(id),), \
			     (WEFT_ADDRESS_(id),), (WEFT_CAST_(uint64_t, id),), \
			     (WEFT_ADDRESS_(id), count_##id,))

/*
 * C only warns when an argument mixes up a pointer with an integer or with another kind of pointer.
 * So the arguments are also passed, without being evaluated, to a prototype for which such a
 * mistake is an error.
 */
#ifdef __cplusplus
#define WEFT_CHECKER_(id, ...)
#define WEFT_CHECK_(checker, ...)
#else
#define WEFT_ONLY_(type) \
	__typeof__(union __attribute__((transparent_union)) { const type *only; })
#define WEFT_DO_UNION_(shape, code, name, id, type) \
	WEFT_PICK_##shape##_((), (), (), (WEFT_ONLY_(type) id;), (), (WEFT_ONLY_(type) id;))
#define WEFT_DO_STRICT_(shape, code, name, id, type) \
	WEFT_PICK_##shape##_((), (, long double id), (, long double id), \
			     (, __typeof__(weft_types->id) id), (, long double id), \
			     (, __typeof__(weft_types->id) id, long double count_##id))
#define WEFT_CHECKER_(id, ...) \
	struct weft_types_##id { char weft_none; WEFT_EACH_(WEFT_DO_UNION_, __VA_ARGS__) }; \
	extern void weft_check_##id(struct weft_types_##id *weft_types \
				    WEFT_EACH_(WEFT_DO_STRICT_, __VA_ARGS__));
#define WEFT_CHECK_(checker, ...) \
	__builtin_choose_expr(0, (checker)(0, ##__VA_ARGS__), (void)0),
#endif

/*
 * A declaration becomes one line of text, such as "event.13.shop.order.u64.id". The text goes to
 * libweft, into an ELF note for `weft events`, and into the name of the event's weak symbol, so
 * that two source files share an event only if they declare it alike. The struct weft_fields_*
 * exists only to make a repeated field name an error.
 */
#define WEFT_DECLARE_(...) WEFT_DECLARE2_(__VA_ARGS__)
#define WEFT_DECLARE2_(kind, level, id, name, ...) \
	struct weft_fields_##id { WEFT_OWN_##kind##_ WEFT_EACH_(WEFT_DO_MEMBER_, __VA_ARGS__) }; \
	WEFT_CHECKER_(id, __VA_ARGS__) \
	WEFT_DEFINE_(id, #kind "." #level "." name WEFT_EACH_(WEFT_DO_TEXT_, __VA_ARGS__), \
		     __VA_ARGS__) \
	WEFT_CALLS_##kind##_(id, (WEFT_EACH_(WEFT_DO_PARAMETER_, __VA_ARGS__)), \
			     (WEFT_EACH_(WEFT_DO_VALUE_, __VA_ARGS__))) \
	WEFT_ASSERT_(WEFT_17TH_(WEFT_DO_ABSENT_, __VA_ARGS__), "an event has at most 16 fields"); \
	WEFT_ASSERT_(WEFT_JOIN_(0x, level) <= 0x14 && (level) <= 14, \
		     "the level must be one of WEFT_EMERG to WEFT_DEBUG")

#define WEFT_OWN_event_	char weft_none;
#define WEFT_OWN_span_	char weft_field_span_id, weft_field_duration, weft_field_ret;

#define WEFT_CALLS_event_(id, parameters, values) \
	WEFT_INLINE_ void weft_trace_##id(int weft_none WEFT_OPEN_ parameters) \
	{ \
		const uint64_t weft_values[] = { WEFT_OPEN_ values 0 }; \
		(void)weft_none; \
		WEFT_CALL_(weft_values, weft_emit_(&weft_event_##id, weft_values)); \
	}
#define WEFT_CALLS_span_(id, parameters, values) \
	WEFT_INLINE_ void weft_scope_##id(struct weft_span *weft_into WEFT_OPEN_ parameters) \
	{ \
		const uint64_t weft_values[] = { WEFT_OPEN_ values 0 }; \
		(void)weft_into; \
		WEFT_CALL_(weft_values, weft_begin_(&weft_event_##id, weft_values, weft_into)); \
	} \
	WEFT_INLINE_ struct weft_span weft_enter_##id(int weft_none WEFT_OPEN_ parameters) \
	{ \
		const uint64_t weft_values[] = { WEFT_OPEN_ values 0 }; \
		struct weft_span weft_new; \
		(void)weft_none; \
		weft_new.binding_ = WEFT_NULL_; \
		WEFT_CALL_(weft_values, weft_begin_(&weft_event_##id, weft_values, &weft_new)); \
		return weft_new; \
	}

#define WEFT_SCOPE_(span, id, ...) \
	struct weft_span span __attribute__((cleanup(weft_exit), unused)); \
	span.binding_ = WEFT_NULL_; \
	(WEFT_CHECK_(weft_check_##id, ##__VA_ARGS__) \
	 WEFT_ON_(weft_event_##id) ? (weft_scope_##id)(&span, ##__VA_ARGS__) : (void)0)

#ifndef WEFT_DISABLE

#define WEFT_ON_(event)		weft_on_(&(event))
#define WEFT_CALL_(used, call)	call
#define WEFT_NOTE_(text) \
	".pushsection .note.weft,\"a\",%note\n" \
	".balign 4\n.long 5, 7702f - 7701f, 1\n.asciz \"weft\"\n" \
	".balign 4\n7701: .asciz \"" text "\"\n7702: .balign 4\n.popsection\n"
#define WEFT_DEFINE_(id, text, ...) \
	__asm__(WEFT_NOTE_(text)); \
	static const struct weft_label_ *const weft_labels_##id[] = { \
		WEFT_EACH_(WEFT_DO_LABELS_, __VA_ARGS__) WEFT_NULL_ \
	}; \
	extern struct weft_event_ weft_event_##id __asm__("weft." text) \
		__attribute__((weak, visibility("hidden"))); \
	struct weft_event_ weft_event_##id = WEFT_UNBOUND_(weft_event_##id, text, weft_labels_##id);
#define WEFT_ENUM_TYPE_(id, ...) \
	static const struct weft_label_ id[] __attribute__((unused)) = { \
		__VA_ARGS__, { WEFT_NULL_, 0 } \
	}
#define WEFT_PRINTF_(name, text, level, ...) \
	__extension__({ \
		const int weft_level = level; \
		if (__builtin_expect(weft_log_on_(weft_level), 0)) \
			weft_log_(weft_level, __VA_ARGS__); \
		__asm__(".ifndef .Lweft_" name "\n.set .Lweft_" name ", 1\n" \
			WEFT_NOTE_("event." text) ".endif\n"); \
	})

/*
 * Maps the buffers of the running recorders and touches their pages now, so that this thread's
 * first event is not slowed by that work. Calling it is optional.
 */
WEFT_API_ void weft_prepare(void);

/*
 * Defines an event at run time. It copies all that it needs from `definition`. The event lasts as
 * long as the process, and equal definitions return the same event. Returns NULL with errno set on
 * failure.
 */
WEFT_API_ struct weft_defined *weft_define(const struct weft_definition *definition);
/* Returns nonzero while a rule selects `event`. A NULL event is never selected. */
WEFT_API_ int weft_defined_enabled(struct weft_defined *event);
/*
 * Emits `event`, with one of the `count` values for each field, in order. Fields without a value
 * are zero. It does nothing if `event` is NULL or no rule selects it.
 */
WEFT_API_ void weft_defined_emit(struct weft_defined *event, const struct weft_value *values,
				 size_t count);

#else /* With WEFT_DISABLE, arguments are still type-checked, and count as used */

#define WEFT_ON_(event)			WEFT_CAST_(WEFT_BOOL_, 0)
#define WEFT_CALL_(used, call)		(void)(used)
#define WEFT_DEFINE_(id, text, ...)
#define WEFT_ENUM_TYPE_(id, ...)	struct id
#define WEFT_PRINTF_(name, text, level, ...) (0 ? weft_log_(level, __VA_ARGS__) : (void)0)

WEFT_INLINE_ void weft_prepare(void)
{
}

WEFT_INLINE_ struct weft_defined *weft_define(const struct weft_definition *definition)
{
	(void)definition;
	return WEFT_NULL_;
}

WEFT_INLINE_ int weft_defined_enabled(struct weft_defined *event)
{
	(void)event;
	return 0;
}

WEFT_INLINE_ void weft_defined_emit(struct weft_defined *event, const struct weft_value *values,
				    size_t count)
{
	(void)event, (void)values, (void)count;
}

#endif

/*
 * Ends a span, with `ret` as its result. Reports count a negative result as an error. Ending a span
 * that is all zeros or has already ended does nothing.
 */
WEFT_INLINE_ void weft_exit_with(struct weft_span *span, int64_t ret)
{
	if (__builtin_expect(span->binding_ != WEFT_NULL_, 0))
		WEFT_CALL_(ret, weft_end_(span, ret));
}

/* Ends a span, with 0 as its result. */
WEFT_INLINE_ void weft_exit(struct weft_span *span)
{
	weft_exit_with(span, 0);
}

/* clang-format on */

#endif
