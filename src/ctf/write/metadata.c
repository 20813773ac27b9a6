#include "ctf/write/metadata.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/escape.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "runtime/event/context.h"

static const char aliases[] =
	"typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
	"typealias integer { size = 16; align = 8; signed = false; } := uint16_t;\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
	"typealias integer { size = 8; align = 8; signed = false; } := " ALIAS_BOOL ";\n"
	"typealias integer { size = 8; align = 8; signed = false; base = 16; } := " ALIAS_BYTE ";\n"
	"typealias integer { size = 64; align = 8; signed = false; base = 16; } := " ALIAS_POINTER
	";\n"
	"typealias string := " ALIAS_MISSING ";\n\n";

static const char packet_header[] = "\tpacket.header := struct {\n"
				    "\t\tuint32_t magic;\n"
				    "\t\tuint8_t uuid[16];\n"
				    "\t\tuint32_t stream_id;\n"
				    "\t\tuint64_t stream_instance_id;\n"
				    "\t};\n";

static const char clock_aliases[] =
	"typealias integer { size = 32; align = 8; signed = false; map = clock.monotonic.value; }"
	" := uint32_clock_monotonic_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; }"
	" := uint64_clock_monotonic_t;\n";

static const char stream_headers[] =
	"\tpacket.context := struct {\n"
	"\t\tuint64_clock_monotonic_t timestamp_begin;\n"
	"\t\tuint64_clock_monotonic_t timestamp_end;\n"
	"\t\tuint64_t content_size;\n"
	"\t\tuint64_t packet_size;\n"
	"\t\tuint64_t packet_seq_num;\n"
	"\t\tuint64_t events_discarded;\n"
	"\t\tuint32_t cpu_id;\n"
	"\t};\n"
	"\tevent.header := struct {\n"
	"\t\tenum : uint8_t { compact = 0 ... 253, wide = 254, extended = 255 } id;\n"
	"\t\tvariant <id> {\n"
	"\t\t\tstruct { uint32_clock_monotonic_t timestamp; } compact;\n"
	"\t\t\tstruct { uint16_t id; uint32_clock_monotonic_t timestamp; } wide;\n"
	"\t\t\tstruct { uint32_t id; uint64_clock_monotonic_t timestamp; } extended;\n"
	"\t\t} v;\n"
	"\t} align(8);\n";

/* Readers print these strings as they are, so control characters stay visible escapes. */
static void put_string(struct text *out, const char *string)
{
	scoped_text struct text safe = { 0 };
	escape_terminal(&safe, string, strlen(string));
	escape_quoted(out, text_string(&safe), safe.length);
}

static void put_integer(struct text *out, struct field_type type)
{
	text_printf(out, "integer { size = %d; align = 8; signed = %s; base = %d; }", 8 * type.size,
		    type.is_signed ? "true" : "false", type.style == STYLE_HEX ? 16 : 10);
}

static void put_label(struct text *out, const char *name, uint64_t low, uint64_t high,
		      bool is_signed)
{
	put_string(out, name);
	text_printf(out, is_signed ? " = %" PRId64 : " = %" PRIu64, low);
	if (high != low)
		text_printf(out, is_signed ? " ... %" PRId64 : " ... %" PRIu64, high);
}

/* Adds metadata that only weft reads. */
static void put_hidden(struct text *out, const char *metadata)
{
	text_puts(out, WEFT_ONLY_COMMENT);
	// In a string, a backslash keeps a slash from ending the comment, and means nothing.
	for (const char *at = metadata; *at; at++) {
		if (*at == '/')
			text_putc(out, '\\');
		text_putc(out, *at);
	}
	text_puts(out, " */");
}

/* Trace Compass refuses metadata that has a number whose magnitude is 2^63 or more. */
static bool is_portable(uint64_t value, bool is_signed)
{
	return is_signed ? (int64_t)value != INT64_MIN : value <= INT64_MAX;
}

/* Other readers get the labels of the portable values, or a plain integer if there are none. */
static void put_enum(struct text *out, const struct field *field)
{
	const uint64_t top_bit = UINT64_C(1) << 63;
	bool is_signed = field->type.is_signed, has_portable = false;
	scoped_text struct text labels = { 0 };
	for (size_t i = 0; i < field->label_count; i++) {
		const char *name = field->labels[i].name;
		uint64_t low = field->labels[i].low, high = field->labels[i].high;
		bool low_fits = is_portable(low, is_signed),
		     high_fits = is_portable(high, is_signed);
		if (low_fits || high_fits) {
			text_puts(&labels, has_portable ? ", " : " ");
			put_label(&labels, name, low_fits ? low : top_bit + 1,
				  high_fits ? high : INT64_MAX, is_signed);
			has_portable = true;
		}
		if (low_fits && high_fits)
			continue;
		// The comma goes with the hidden label, on the side of the portable ones.
		scoped_text struct text label = { 0 };
		text_puts(&label, has_portable ? ", " : " ");
		put_label(&label, name, low_fits ? top_bit : low, high_fits ? top_bit : high,
			  is_signed);
		text_puts(&label, has_portable ? "" : ",");
		put_hidden(&labels, text_string(&label));
	}
	(has_portable ? text_puts : put_hidden)(out, "enum : ");
	put_integer(out, field->type);
	(has_portable ? text_puts : put_hidden)(out, " {");
	text_add(out, labels.data, labels.length);
	(has_portable ? text_puts : put_hidden)(out, " }");
}

static void put_number_type(struct text *out, const struct field *field)
{
	struct field_type type = field->type;
	if (type.style == STYLE_POINTER || type.style == STYLE_BOOL) {
		text_puts(out, type.style == STYLE_BOOL ? ALIAS_BOOL : ALIAS_POINTER);
	} else if (type.style == STYLE_FLOAT) {
		text_printf(out, "floating_point { exp_dig = %d; mant_dig = %d; align = 8; }",
			    type.size == 4 ? 8 : 11, type.size == 4 ? 24 : 53);
	} else if (field->label_count) {
		put_enum(out, field);
	} else {
		put_integer(out, type);
	}
}

/* The names in one structure, as readers will show them. */
struct field_names {
	char **names;
	size_t count;
};

/* Babeltrace can confuse two names that differ only by a leading underscore. */
static bool field_names_have(const struct field_names *taken_names, const char *name)
{
	for (size_t i = 0; i < taken_names->count; i++) {
		const char *taken = taken_names->names[i];
		if (strcmp(taken, name) == 0 || (*taken == '_' && strcmp(taken + 1, name) == 0) ||
		    (*name == '_' && strcmp(taken, name + 1) == 0))
			return true;
	}
	return false;
}

/* Turns a name into an identifier that no other field has, and returns that identifier. */
static const char *field_names_add(struct field_names *taken_names, const char *prefix,
				   const char *wanted, const char *suffix)
{
	scoped_text struct text name = { 0 };
	text_printf(&name, "%s%s%s", prefix, wanted, suffix);
	for (size_t i = 0; i < name.length; i++)
		if (!isalnum((unsigned char)name.data[i]))
			name.data[i] = '_';
	size_t length = name.length;
	for (unsigned copy = 2; field_names_have(taken_names, text_string(&name)); copy++) {
		name.length = length;
		text_printf(&name, "_%u", copy);
	}
	return *array_push(taken_names->names, taken_names->count) = text_take(&name);
}

/* An underscore, which readers take off, keeps a name from being one of TSDL's keywords. */
static const char *name_guard(const char *name)
{
	bool makes_keyword = strcmp(name, "Bool") == 0 || strcmp(name, "Complex") == 0 ||
			     strcmp(name, "Imaginary") == 0;
	return makes_keyword ? "" : "_";
}

static void put_field(struct text *out, const struct field *field, const char *name,
		      struct field_names *taken_names)
{
	enum field_shape shape = field->type.shape;
	const char *length = NULL;
	if (shape != SHAPE_NUMBER && shape != SHAPE_STRING && shape != SHAPE_MISSING &&
	    !field->length) {
		length = field_names_add(taken_names, "_", name, "_length");
		text_printf(out, "\t\tuint32_t _%s;\n", length);
	}
	text_puts(out, "\t\t");
	if (shape == SHAPE_STRING || shape == SHAPE_STRINGS)
		text_puts(out, "string");
	else if (shape == SHAPE_MISSING)
		text_puts(out, ALIAS_MISSING);
	else if (shape == SHAPE_TEXT)
		text_puts(out, "integer { size = 8; align = 8; signed = false; encoding = UTF8; }");
	else if (shape == SHAPE_BYTES)
		text_puts(out, ALIAS_BYTE);
	else
		put_number_type(out, field);
	text_printf(out, " %s%s", name_guard(name), name);
	if (length)
		text_printf(out, "[_%s]", length);
	else if (field->length)
		text_printf(out, "[%" PRIu32 "]", field->length);
	text_puts(out, ";\n");
}

static void put_fields(struct text *out, const char *key, const struct field *fields, size_t count)
{
	// The declared names go first, so that in a clash it is a length that is renamed.
	struct field_names taken_names = { 0 };
	for (size_t i = 0; i < count; i++)
		field_names_add(&taken_names, "", fields[i].name, "");
	text_printf(out, "\t%s := struct {\n", key);
	for (size_t i = 0; i < count; i++)
		put_field(out, &fields[i], taken_names.names[i], &taken_names);
	text_puts(out, "\t};\n");
	for (size_t i = 0; i < taken_names.count; i++)
		free(taken_names.names[i]);
	free(taken_names.names);
}

static void put_domain(struct text *out, uint32_t uid)
{
	if (uid != KERNEL_UID) {
		text_printf(out,
			    "\tdomain = \"ust\";\n"
			    "\ttracer_name = \"lttng-ust\";\n"
			    "\ttracer_buffering_scheme = \"uid\";\n"
			    "\ttracer_buffering_id = %" PRIu32 ";\n"
			    "\tarchitecture_bit_width = 64;\n",
			    uid);
		return;
	}
	struct utsname system = { 0 };
	uname(&system);
	text_puts(out, "\tdomain = \"kernel\";\n"
		       "\ttracer_name = \"lttng-modules\";\n"
		       "\ttrace_buffering_scheme = \"global\";\n"
		       "\tsysname = \"Linux\";\n"
		       "\tkernel_release = ");
	put_string(out, system.release);
	text_puts(out, ";\n\tkernel_version = ");
	put_string(out, system.version);
	text_puts(out, ";\n");
}

static void put_environment(struct text *out, const struct ctf_origin *origin, uint32_t uid)
{
	// Viewers choose their analyses by the tracer's name and version.
	text_puts(out, "env {\n");
	put_domain(out, uid);
	text_printf(out,
		    "\ttracer_major = 2;\n"
		    "\ttracer_minor = 13;\n"
		    "\ttracer_patchlevel = 0;\n"
		    "\tproducer = \"weft\";\n"
		    "\tproducer_version = \"" WEFT_VERSION "\";\n"
		    "\tweft_format = %d;\n"
		    "\tweft_recording = \"%016" PRIx64 "\";\n"
		    "\ttrace_creation_datetime = \"%s\";\n"
		    "\ttrace_name = ",
		    TRACE_FORMAT_VERSION, origin->recording_id, origin->created);
	put_string(out, origin->name);
	text_puts(out, ";\n\thostname = ");
	put_string(out, origin->hostname);
	text_puts(out, ";\n};\n\n");
}

static void put_clock(struct text *out, const struct ctf_origin *origin)
{
	const int64_t second = NS_PER_S;
	int64_t rest = (origin->epoch_offset % second + second) % second;
	text_puts(out, "clock {\n\tname = \"monotonic\";\n");
	if (*origin->boot_id)
		text_printf(out, "\tuuid = \"%s\";\n", origin->boot_id);
	text_printf(out,
		    "\tdescription = \"CLOCK_MONOTONIC\";\n"
		    "\tfreq = 1000000000;\n"
		    "\toffset_s = %" PRId64 ";\n"
		    "\toffset = %" PRId64 ";\n"
		    "\tabsolute = true;\n"
		    "};\n\n",
		    origin->epoch_offset / second - (origin->epoch_offset % second < 0), rest);
}

static void put_contexts(struct text *out, const struct contexts *contexts, enum domain domain)
{
	scoped(event_type_destroy) struct event_type all = { 0 };
	for (uint64_t set = contexts->set & (domain == DOMAIN_KERNEL ? CONTEXTS_OF_KERNEL :
								       CONTEXTS_OF_APPLICATIONS);
	     set;) {
		const struct context_info *info = &context_table[contexts_take(&set)];
		event_type_add_field(&all, &(struct field){ .name = (char *)info->name,
							    .type = info->type });
	}
	const struct extra_contexts *later = &contexts->extra[domain];
	for (unsigned i = 0; i < later->counter_count; i++)
		event_type_add_field(&all, &(struct field){ .name = (char *)later->counters[i].name,
							    .type = TYPE_U64 });
	const struct field_type addresses = { SHAPE_ARRAY, STYLE_HEX, 8, false };
	if (later->stacks & STACK_KERNEL)
		event_type_add_field(&all, &(struct field){ .name = STACK_KERNEL_CONTEXT,
							    .type = addresses });
	if (later->stacks & STACK_USER)
		event_type_add_field(&all, &(struct field){ .name = STACK_USER_CONTEXT,
							    .type = addresses });
	if (all.field_count)
		put_fields(out, "event.context", all.fields, all.field_count);
}

void metadata_begin(struct text *out, const struct ctf_origin *origin, const uint8_t uuid[16],
		    uint32_t uid)
{
	text_printf(out, "/* CTF 1.8 */\n\n%strace {\n\tmajor = 1;\n\tminor = 8;\n\tuuid = \"",
		    aliases);
	for (int i = 0; i < 16; i++)
		text_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
	text_printf(out, "\";\n\tbyte_order = le;\n%s};\n\n", packet_header);
	put_environment(out, origin, uid);
	put_clock(out, origin);

	text_puts(out, clock_aliases);
}

void metadata_add_stream_class(struct text *out, const struct contexts *contexts, uint32_t uid,
			       uint32_t class)
{
	text_printf(out, "\nstream {\n\tid = %" PRIu32 ";\n%s", class, stream_headers);
	put_contexts(out, contexts, uid == KERNEL_UID ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS);
	text_puts(out, "};\n");
}

static void put_selectors(struct text *out, const struct event_type *type)
{
	scoped_text struct text uri = { 0 };
	text_printf(&uri, WEFT_URI_SCHEME "half=%d",
		    type->phase == PHASE_COMPLETE ? PHASE_EXIT : type->phase);
	for (size_t i = 0; i < type->field_count; i++)
		if (type->fields[i].argument)
			text_printf(&uri, " arg%d=%zu", type->fields[i].argument, i);
	for (const char *at = type->selectors, *end; (end = strchr(at, '\n')); at = end + 1) {
		text_putc(&uri, ' ');
		escape_word(&uri, at, end - at);
	}
	text_puts(out, "\tmodel.emf.uri = ");
	put_string(out, text_string(&uri));
	text_puts(out, ";\n");
}

void metadata_add_event(struct text *out, const struct event_type *type, uint32_t class,
			uint32_t id)
{
	text_puts(out, "\nevent {\n\tname = ");
	put_string(out, type->name);
	text_printf(out, ";\n\tid = %" PRIu32 ";\n\tstream_id = %" PRIu32 ";\n", id, class);
	if (type->selectors) {
		put_selectors(out, type);
	} else {
		text_printf(out, "\tloglevel = %d;\n", type->level);
		text_puts(out, type->has_unwritten ? "\tmodel.emf.uri = \"" FILTER_ONLY_FIELDS_URI
						     "\";\n" :
						     "");
	}
	put_fields(out, "fields", type->fields, type->field_count);
	text_puts(out, "};\n");
}
