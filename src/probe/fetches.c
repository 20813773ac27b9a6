#include "probe/fetches.h"

#include "base/memory.h"
#include "kernel/attach/registers.h"
#include "probe/saved_call.h"
#include "runtime/shm/probe_table.h"

enum access fetch_place_access(const struct fetch_place *place)
{
	return place->probe->object ? ACCESS_USER : ACCESS_EITHER;
}

struct fetch fetch_saved(size_t offset)
{
	return (struct fetch){
		FROM_FRAME, FRAME_STATE, { { offset, 8, ACCESS_DIRECT } }, .deref_count = 1
	};
}

struct fetch fetch_vector(unsigned number)
{
	return fetch_register((int)offsetof(struct hit, xmm[number]));
}

static const int *registers_of(const struct probe *probe)
{
	return probe_is_of_go(probe) ? go_argument_registers : argument_registers;
}

/* Reading the word at address 0 always fails. */
struct fetch fetch_unreadable(const struct fetch_place *place)
{
	return (struct fetch){ FROM_CONSTANT, .derefs = { { 0, 8, fetch_place_access(place) } },
			       .deref_count = 1 };
}

/* Returns the fetch of a parameter of a clone or an inlined copy, from its DWARF location. */
static struct fetch fetch_copied_parameter(const struct fetch_place *place,
					   const struct parameter *parameter)
{
	if (parameter->form == PARAMETER_UNAVAILABLE || (place->is_return && !parameter->argument))
		return fetch_unreadable(place);
	if (place->is_return)
		return fetch_saved(offsetof(struct saved_call, arguments[parameter->argument - 1]));
	if (parameter->form == PARAMETER_CONSTANT)
		return (struct fetch){ .index = parameter->offset };
	if (parameter->form == PARAMETER_ADDRESS)
		return fetch_in_object(place, parameter->offset);
	struct fetch fetch = fetch_register(named_registers[parameter->dwarf_register].offset);
	if (parameter->form == PARAMETER_IN_MEMORY)
		fetch.derefs[fetch.deref_count++] =
			(struct deref){ (int32_t)parameter->offset, 8, ACCESS_USER };
	else
		fetch.addend = (int32_t)parameter->offset;
	return fetch;
}

const struct parameter *probe_find_parameter(const struct probe *probe, unsigned nth)
{
	const struct prototype *prototype = &probe->prototype;
	for (const struct parameter *at = prototype->parameters;
	     nth < ARGUMENT_REGISTERS && at < prototype->parameters + prototype->count; at++)
		if (probe->is_copy ? at->argument == nth + 1 :
				     at->dwarf_register == registers_of(probe)[nth])
			return at;
	return NULL;
}

bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret)
{
	if (place->probe->is_copy) {
		*ret = fetch_copied_parameter(place, parameter);
		return true;
	}
	if (parameter->dwarf_register >= FIRST_VECTOR_REGISTER) {
		*ret = fetch_vector(parameter->dwarf_register - FIRST_VECTOR_REGISTER);
		return place->probe->reads_vectors && !place->is_return;
	}
	for (int i = 0; place->is_return && i < ARGUMENT_REGISTERS; i++) {
		*ret = fetch_saved(offsetof(struct saved_call, arguments[i]));
		if (registers_of(place->probe)[i] == parameter->dwarf_register)
			return true;
	}
	*ret = fetch_register(parameter->dwarf_register < 0 ?
				      REGISTER_SP :
				      named_registers[parameter->dwarf_register].offset);
	if (parameter->dwarf_register < 0)
		ret->derefs[ret->deref_count++] =
			(struct deref){ parameter->stack_offset -
						(place->is_return ? RETURN_ADDRESS_SIZE : 0),
					8, fetch_place_access(place) };
	return !place->is_return;
}

struct fetch fetch_argument(const struct fetch_place *place, unsigned nth)
{
	if (place->probe->is_copy) {
		const struct parameter *passed = probe_find_parameter(place->probe, nth);
		return passed ? fetch_copied_parameter(place, passed) : fetch_unreadable(place);
	}
	struct parameter parameter = argument_location(nth);
	if (nth < ARGUMENT_REGISTERS)
		parameter.dwarf_register = registers_of(place->probe)[nth];
	struct fetch fetch;
	fetch_parameter(place, &parameter, &fetch);
	return fetch;
}

struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address)
{
	const struct probe *probe = place->probe;
	struct fetch fetch = place->is_return ? fetch_saved(offsetof(struct saved_call, function)) :
						fetch_register(REGISTER_IP);
	fetch.addend =
		(int32_t)(address - (place->is_return ? probe->address : probe->probe_address));
	return fetch;
}

struct field_fetch field_fetch_of_value(const struct fetch_place *place, struct fetch fetch,
					struct field_type type)
{
	struct field_fetch field_fetch = { fetch,
					   type.shape == SHAPE_STRING ? STORE_STRING : STORE_NUMBER,
					   .may_fail = type.shape == SHAPE_STRING };
	for (unsigned i = 0; i < fetch.deref_count; i++)
		field_fetch.may_fail |= fetch.derefs[i].access != ACCESS_DIRECT;
	field_fetch.access = field_fetch.may_fail ? fetch_place_access(place) : ACCESS_DIRECT;
	for (size_t i = 0; fetch.origin == FROM_RESULT && i < place->probe->exit_points.count; i++)
		field_fetch.may_fail |= place->probe->exit_points.items[i].is_jump;
	return field_fetch;
}

struct fetch fetch_result(bool is_float)
{
	return (struct fetch){ FROM_RESULT, .index = is_float ? (int64_t)offsetof(struct hit, xmm) :
								REGISTER_RETURN };
}

int vector_register_find(struct substring name)
{
	for (int i = 0; i < VECTOR_REGISTERS && MACHINE_CAN_PATCH; i++) {
		scoped_free char *known = xasprintf("xmm%d", i);
		if (substring_equals(name, known))
			return i;
	}
	return -1;
}

void probe_finish_task_name(struct generator *gen, const struct fetch *fetch UNUSED,
			    label failed UNUSED)
{
	emit_fetch(gen, &gen->config->contexts[CONTEXT_PROCNAME].fetch, 0);
}

void probe_finish_bits(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	asm_op(&gen->code, BPF_LSH, R0, 64 - fetch->finish_args[0] - fetch->finish_args[1]);
	asm_op(&gen->code, fetch->finish_args[2] ? BPF_ARSH : BPF_RSH, R0,
	       64 - fetch->finish_args[0]);
}
