#include "ctf/read/classes/field_class.h"

const struct field_member *field_class_find_member(const struct field_class *class, const char *key)
{
	for (size_t i = class->members.count; i-- > 0;)
		if (strcmp(class->members.items[i].key, key) == 0)
			return &class->members.items[i];
	return NULL;
}

const struct field_member *variant_find_option(const struct field_class *variant, const char *label)
{
	const struct field_member *option = field_class_find_member(variant, label);
	// Some tracers put an underscore before the option's name and not before the label.
	for (size_t i = 0; !option && i < variant->members.count; i++)
		if (strcmp(variant->members.items[i].name, label) == 0 ||
		    strcmp(variant->members.items[i].key, name_without_underscore(label)) == 0)
			option = &variant->members.items[i];
	return option;
}

const struct field_member *variant_select_option(const struct field_class *variant, uint64_t tag,
						 const struct enum_label *labels,
						 size_t label_count)
{
	// Labels may overlap, and not every label has an option.
	const struct field_member *option = NULL;
	for (size_t i = 0; !option && i < label_count; i++)
		if (tag - (uint64_t)labels[i].low <=
		    (uint64_t)labels[i].high - (uint64_t)labels[i].low)
			option = variant_find_option(variant, labels[i].name);
	return option;
}
