#include "bpf/count.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "bpf/filter.h"
#include "bpf/store_field.h"
#include "bpf/string_loops.h"
#include "runtime/filter/extras.h"

/*
 * The key is built at RECORD. After it come the value to sum and the value for the histogram, each
 * followed by a word that is 1 if the value is available. A string key takes TEXT_EXTRA more bytes,
 * for TRUNCATED_TEXT and a NUL.
 */
enum { KEY_AT = COUNT_SCRATCH_AT, TEXT_EXTRA = 2 * 8 };

_Static_assert(KEY_AT + sizeof(struct count_key_head) +
			       COUNT_KEYS_MAX * (size_t)(COUNT_TEXT_MAX + TEXT_EXTRA) + 32 <=
		       SCRATCH_SIZE,
	       "a key must fit");
_Static_assert(offsetof(struct count_key_head, unread_bits) ==
		       offsetof(struct kernel_record, unread_bits),
	       "keys are kept as in a record");

void count_tables_init(struct count_tables *tables, const struct count_spec *counting)
{
	*tables = (struct count_tables){ counting, .type_count = 1, .types_fd = -1, .rows_fd = -1,
					 .bins_fd = -1 };
	tables->cell_size = counting->formulas[FORMULA_SUM].text ? sizeof(struct count_cell) :
								   sizeof(uint64_t);
}

struct error *count_tables_add_event(struct count_tables *tables, const struct kernel_event *event)
{
	tables->type_count++;
	for (int i = COUNT_KEYS_MAX; i < COUNT_FORMULAS; i++) {
		const struct formula *formula = &tables->counting->formulas[i];
		scoped(program_destroy) struct filter_program program = { 0 };
		if (formula->text &&
		    formula_bind_for_kernel(formula, event, &program).type.style == STYLE_FLOAT)
			return error_usage("the kernel cannot add up '%s' of %s, since it has no "
					   "floats; record the events instead",
					   formula->text, event->type.name);
	}
	for (unsigned i = 0; i < tables->counting->key_count; i++) {
		const struct formula *formula = &tables->counting->formulas[i];
		scoped(program_destroy) struct filter_program program;
		struct expr_result result = formula_bind_for_kernel(formula, event, &program);
		const struct field_fetch *field_fetch =
			result.form == EXPR_RESULT_VARLEN && result.operand.bank == BANK_FIELDS ?
				&event->field_fetches[result.operand.word / 2] :
				NULL;
		if (result.is_name &&
		    (result.operand.refusal ||
		     (field_fetch && (result.type.shape != SHAPE_TEXT ||
				      field_fetch->storage == STORE_STRING_LIST))))
			return error_usage(
				"the kernel cannot count %s by '%s'; a key is a number or a string",
				event->type.name, formula->text);
		// The kernel hashes the whole key, so a task's name gets less space than a path
		// does.
		bool is_task_name = field_fetch ? field_fetch->storage == STORE_FIXED_BYTES &&
							  field_fetch->size <= NAME_SIZE :
						  result.operand.word ==
							  EXTRA_CONTEXTS + CONTEXT_PROCNAME;
		uint32_t size = result.form != EXPR_RESULT_VARLEN ?
					8 :
					(is_task_name ? NAME_SIZE : COUNT_TEXT_MAX) + TEXT_EXTRA;
		tables->key_sizes[i] = MAX(tables->key_sizes[i], size);
	}
	return NULL;
}

struct error *count_tables_create(struct count_tables *tables)
{
	const struct count_spec *counting = tables->counting;
	tables->key_size = sizeof(struct count_key_head);
	for (unsigned i = 0; i < counting->key_count; i++)
		tables->key_size += tables->key_sizes[i];
	if ((tables->types_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "weft_types",
					       sizeof(uint32_t), tables->cell_size,
					       tables->type_count, NULL)) < 0 ||
	    (counting->key_count &&
	     (tables->rows_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_HASH, "weft_rows",
					       tables->key_size, tables->cell_size,
					       counting->max_rows, NULL)) < 0) ||
	    (counting->formulas[FORMULA_HIST].text &&
	     (tables->bins_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_HASH, "weft_bins",
					       tables->key_size, sizeof(uint64_t),
					       bin_limit(counting->max_rows), NULL)) < 0))
		return error_advise(error_os(errno, "cannot create the eBPF maps for counting"),
				    "lower --max-keys");
	return NULL;
}

void count_tables_destroy(struct count_tables *tables)
{
	close_indirect(&tables->types_fd);
	close_indirect(&tables->rows_fd);
	close_indirect(&tables->bins_fd);
}

static void emit_clear(struct assembly *code, int from, int to)
{
	for (; from < to; from += 8)
		asm_store(code, 8, RECORD, from, 0);
}

static void emit_set_unread_bit(struct assembly *code, uint32_t unread_bit)
{
	asm_load(code, 4, R1, RECORD, offsetof(struct count_key_head, unread_bits));
	asm_op(code, BPF_OR, R1, unread_bit);
	asm_store(code, 4, RECORD, offsetof(struct count_key_head, unread_bits), R1);
}

/* Stores the `nth` key, a string, at offset `at`. Sets FRAME_UNREAD if it cannot be read. */
static void emit_text_key(struct generator *gen, const struct kernel_event *event,
			  const struct operand *operand, int at, unsigned nth)
{
	struct field_fetch field_fetch =
		operand->bank == BANK_FIELDS ?
			event->field_fetches[operand->word / 2] :
			gen->config->contexts[operand->word - EXTRA_CONTEXTS];
	uint32_t size = gen->config->counts->key_sizes[nth];
	field_fetch.size = field_fetch.storage == STORE_FIXED_BYTES ?
				   MIN(field_fetch.size + TEXT_EXTRA, size) :
				   size;
	field_fetch.storage = STORE_SHORT_STRING;
	emit_store_field(gen, &field_fetch, at, 1U << nth, 0);
	label after = asm_label(&gen->code);
	asm_load(&gen->code, 4, R1, RECORD, offsetof(struct count_key_head, unread_bits));
	asm_op(&gen->code, BPF_AND, R1, 1U << nth);
	asm_if(&gen->code, R1, BPF_JEQ, 0, after);
	frame_store(&gen->code, FRAME_UNREAD, 1);
	asm_place(&gen->code, after);
}

/*
 * Evaluates the `nth` formula, and stores its value at offset `at`. A key that is unavailable gets
 * its unread bit. A sum or histogram value that is available gets a 1 in the next word.
 */
static struct expr_result emit_formula(struct generator *gen, const struct kernel_event *event,
				       unsigned nth, int at)
{
	struct assembly *code = &gen->code;
	const struct formula *formula = &gen->config->counts->counting->formulas[nth];
	bool is_key = nth < COUNT_KEYS_MAX;
	scoped(program_destroy) struct filter_program program = { 0 };
	struct expr_result result = formula->text ?
					    formula_bind_for_kernel(formula, event, &program) :
					    (struct expr_result){ .form = EXPR_RESULT_NONE };
	label unavailable = asm_label(code), after = asm_label(code);
	if (result.form == EXPR_RESULT_VARLEN && is_key) {
		emit_text_key(gen, event, &result.operand, at, nth);
		return result;
	}
	if (result.form == EXPR_RESULT_NUMBER) {
		emit_filter(gen, event, &program, unavailable);
		frame_load(code, R0, FRAME_FILTER_REGISTERS);
		asm_store(code, 8, RECORD, at, R0);
		if (!is_key)
			asm_store(code, 8, RECORD, at + 8, 1);
		asm_goto(code, after);
	}
	asm_place(code, unavailable);
	if (is_key)
		emit_set_unread_bit(code, 1U << nth);
	asm_place(code, after);
	return result;
}

/* Calls a map helper with the key at RECORD. */
static void emit_lookup(struct assembly *code, int map_fd, enum bpf_func_id helper)
{
	asm_map(code, R1, map_fd);
	asm_move(code, R2, RECORD);
	asm_call(code, helper);
}

/*
 * Looks up the key at RECORD, and adds it if it is new. Jumps to `found` with this CPU's value in
 * R0, or falls through if the map is full.
 */
static void emit_find(struct generator *gen, int map_fd, label found)
{
	struct assembly *code = &gen->code;
	emit_lookup(code, map_fd, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JNE, 0, found);
	asm_map_value(code, R3, gen->config->memory->globals_fd, offsetof(struct globals, zeros));
	asm_move(code, R4, BPF_NOEXIST);
	emit_lookup(code, map_fd, BPF_FUNC_map_update_elem);
	emit_lookup(code, map_fd, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JNE, 0, found);
}

static void emit_add_one(struct assembly *code, struct reg base, int offset)
{
	asm_move(code, R1, 1);
	asm_atomic(code, BPF_ADD, base, offset, R1);
}

/* Adds the value at offset `at`, if it is available, to the struct count_cell in R0. */
static void emit_sum(struct assembly *code, int at, bool is_signed)
{
	label after = asm_label(code);
	asm_load(code, 8, R1, RECORD, at + 8);
	asm_if(code, R1, BPF_JEQ, 0, after);
	asm_load(code, 8, R1, RECORD, at);
	asm_atomic(code, BPF_ADD, R0, offsetof(struct count_cell, sum), R1);
	asm_op(code, is_signed ? BPF_ARSH : BPF_RSH, R1, 31);
	asm_op(code, BPF_ADD, R1, 1);
	asm_op(code, BPF_ARSH, R1, 1);
	asm_if(code, R1, BPF_JEQ, 0, after);
	asm_atomic(code, BPF_ADD, R0, offsetof(struct count_cell, sum_high), R1);
	asm_place(code, after);
}

/*
 * Adds one to the histogram bin of the value at offset `at`, if it is available. The bin is
 * computed as in bin_of(), but with no branch for the verifier to follow.
 */
static void emit_bin(struct generator *gen, int at, bool is_signed)
{
	struct assembly *code = &gen->code;
	label found = asm_label(code), after = asm_label(code);
	asm_load(code, 8, R1, RECORD, at + 8);
	asm_if(code, R1, BPF_JEQ, 0, after);
	asm_load(code, 8, R0, RECORD, at);
	asm_move(code, R2, 0);
	if (is_signed) {
		asm_move(code, R2, R0);
		asm_op(code, BPF_ARSH, R2, 63);
		asm_op(code, BPF_XOR, R0, R2);
		asm_op(code, BPF_AND, R2, BIN_NEGATIVE);
	}
	for (int power = 5; power >= 0; power--) {
		asm_move(code, R1, R0);
		asm_op(code, BPF_RSH, R1, (1 << power) + 3);
		asm_op(code, BPF_MUL, R1, -1);
		asm_op(code, BPF_RSH, R1, 63);
		asm_op(code, BPF_LSH, R1, power);
		asm_op(code, BPF_RSH, R0, R1);
		asm_op(code, BPF_LSH, R1, 3);
		asm_op(code, BPF_ADD, R2, R1);
	}
	asm_op(code, BPF_ADD, R0, R2);
	asm_store(code, 2, RECORD, offsetof(struct count_key_head, bin), R0);
	emit_find(gen, gen->config->counts->bins_fd, found);
	asm_map_value(code, R0, gen->config->memory->globals_fd,
		      offsetof(struct globals, unbinned));
	emit_add_one(code, R0, 0);
	asm_goto(code, after);
	asm_place(code, found);
	emit_add_one(code, R0, 0);
	asm_place(code, after);
}

/* Puts in R0 this CPU's cell for the events of FRAME_TYPE that have no row. */
static void emit_type_cell(struct generator *gen)
{
	struct assembly *code = &gen->code;
	asm_map(code, R1, gen->config->counts->types_fd);
	asm_address(code, R2, FRAME, FRAME_TYPE);
	asm_call(code, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, gen->done);
}

/*
 * A key that holds only numbers can lie in the frame, over the filter registers that only deeply
 * nested formulas use. That saves claiming a scratch buffer.
 */
enum { SHALLOW_REGISTERS = 16, FRAME_KEY = FRAME_PROGRAM_CONTEXT + 8 };

_Static_assert(FRAME_KEY + (int)sizeof(struct count_key_head) + 8 * COUNT_KEYS_MAX + 32 <=
		       FRAME_FILTER_REGISTERS - 8 * (SHALLOW_REGISTERS + 4),
	       "the registers must not reach the key");

static bool fits_frame(const struct count_tables *tables, const struct kernel_event *event)
{
	bool fits = tables->key_size ==
		    sizeof(struct count_key_head) + 8 * (size_t)tables->counting->key_count;
	for (unsigned i = 0; i < COUNT_FORMULAS && fits; i++) {
		scoped(program_destroy) struct filter_program program = { 0 };
		if (tables->counting->formulas[i].text)
			formula_bind_for_kernel(&tables->counting->formulas[i], event, &program);
		// This takes the bytes of a literal for instructions too, which errs on the safe
		// side.
		for (uint32_t at = 0; at < program.length; at++)
			fits &= program.code[at].reg < SHALLOW_REGISTERS;
	}
	return fits;
}

void emit_count(struct generator *gen, const struct kernel_event *event, label unread)
{
	struct assembly *code = &gen->code;
	const struct count_tables *tables = gen->config->counts;
	if (!count_spec_has_formulas(tables->counting)) {
		emit_type_cell(gen);
		emit_add_one(code, R0, 0);
		return;
	}

	const int sum_at = (int)tables->key_size, bin_at = sum_at + 16;
	if (fits_frame(tables, event)) {
		asm_address(code, RECORD, FRAME, FRAME_KEY);
	} else {
		emit_claim_scratch(gen);
		asm_address(code, RECORD, R0, KEY_AT);
	}
	frame_load(code, R1, FRAME_TYPE);
	asm_store(code, 8, RECORD, 0, R1);
	emit_clear(code, sizeof(struct count_key_head), bin_at + 16);
	frame_store(code, FRAME_UNREAD, 0);
	int at = sizeof(struct count_key_head);
	for (unsigned i = 0; i < tables->counting->key_count; at += (int)tables->key_sizes[i++])
		emit_formula(gen, event, i, at);
	struct expr_result sum = emit_formula(gen, event, FORMULA_SUM, sum_at),
			   binned = emit_formula(gen, event, FORMULA_HIST, bin_at);
	if (unread) {
		frame_load(code, R1, FRAME_UNREAD);
		asm_if(code, R1, BPF_JNE, 0, unread);
	}

	label found = asm_label(code);
	if (tables->rows_fd >= 0)
		emit_find(gen, tables->rows_fd, found);
	if (binned.form == EXPR_RESULT_NUMBER) {
		emit_clear(code, sizeof(struct count_key_head), sum_at);
		asm_store(code, 4, RECORD, offsetof(struct count_key_head, unread_bits),
			  (int32_t)COUNT_HAS_NO_KEYS);
	}
	emit_type_cell(gen);
	asm_place(code, found);
	emit_add_one(code, R0, offsetof(struct count_cell, count));
	if (sum.form == EXPR_RESULT_NUMBER)
		emit_sum(code, sum_at, sum.type.is_signed);
	if (binned.form == EXPR_RESULT_NUMBER)
		emit_bin(gen, bin_at, binned.type.is_signed);
}
