#include "binary/exception_tables.h"

#include <dwarf.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/memory.h"

/* A cursor over bytes of the file, which knows their address. */
struct table_cursor {
	struct cursor cursor;
	const char *origin;
	uint64_t origin_address;
};

/* How the entries that share one common entry (CIE) encode their addresses. */
struct entry_format {
	uint8_t address_encoding;
	uint8_t table_encoding; /* DW_EH_PE_omit if they have no table of landing pads */
};

static uint8_t take_byte(struct table_cursor *from)
{
	uint8_t byte;
	cursor_copy(&from->cursor, &byte, 1);
	return byte;
}

static uint64_t take_leb128(struct table_cursor *from, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = take_byte(from);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && byte & 0x40 && shift < 57 ?
				       value | UINT64_MAX << (shift + 7) :
				       value;
	}
	from->cursor.failed = true;
	return 0;
}

/* Reads a value in one of the DW_EH_PE_* encodings. An encoded 0 is always 0. */
static uint64_t take_encoded(struct table_cursor *from, uint8_t encoding)
{
	uint64_t place = from->origin_address + (from->cursor.at - from->origin), value = 0;
	unsigned format = encoding & 7, size = format == DW_EH_PE_absptr ? 8 : 1U << (format - 1);
	bool is_signed = encoding & DW_EH_PE_signed;
	if (format > DW_EH_PE_udata8 || (encoding & 0x70) > DW_EH_PE_pcrel) {
		from->cursor.failed = true;
	} else if (format == DW_EH_PE_uleb128) {
		value = take_leb128(from, is_signed);
	} else {
		cursor_copy(&from->cursor, &value, size);
		if (is_signed && size && size < 8 && value >> (8 * size - 1))
			value |= UINT64_MAX << 8 * size;
	}
	return value && encoding & DW_EH_PE_pcrel ? value + place : value;
}

static bool read_format(const Dwarf_CIE *common, struct entry_format *ret)
{
	*ret = (struct entry_format){ DW_EH_PE_absptr, DW_EH_PE_omit };
	const char *data = (const char *)common->augmentation_data;
	struct table_cursor from = { cursor_over(data, common->augmentation_data_size), data, 0 };
	for (const char *letter = common->augmentation; *letter; letter++) {
		if (*letter == 'R')
			ret->address_encoding = take_byte(&from);
		else if (*letter == 'L')
			ret->table_encoding = take_byte(&from);
		else if (*letter == 'P')
			take_encoded(&from, take_byte(&from));
		else if (*letter != 'z' && *letter != 'S')
			return false;
	}
	return !from.cursor.failed;
}

/* Reads the table (LSDA) at `address`, which belongs to the code that begins at `function`. */
static bool read_landing_pads(const struct elf_object *object, uint64_t function, uint64_t address,
			      struct exception_tables *tables)
{
	enum { HEADER_MAX = 32 };
	size_t size = HEADER_MAX;
	const char *bytes = NULL;
	while (size && !(bytes = (const char *)object_bytes(object, address, size)))
		size--;
	if (!bytes)
		return false;
	struct table_cursor from = { cursor_over(bytes, size), bytes, address };
	uint8_t encoding = take_byte(&from);
	uint64_t base = encoding == DW_EH_PE_omit ? function : take_encoded(&from, encoding);
	if (take_byte(&from) != DW_EH_PE_omit)
		take_leb128(&from, false);
	encoding = take_byte(&from);
	size = take_leb128(&from, false);
	if (from.cursor.failed ||
	    (size && !object_bytes(object, address + (from.cursor.at - bytes), size)))
		return false;
	for (from.cursor.end = from.cursor.at + size; cursor_left(&from.cursor);) {
		take_encoded(&from, encoding);
		take_encoded(&from, encoding);
		uint64_t pad = take_encoded(&from, encoding);
		take_leb128(&from, false);
		if (from.cursor.failed)
			return false;
		if (pad)
			*array_push(tables->pads, tables->pad_count) =
				(struct landing_pad){ function, base + pad };
	}
	return true;
}

static bool read_function(const struct elf_object *object, struct table_cursor from,
			  const struct entry_format *format, struct exception_tables *tables)
{
	uint64_t start = take_encoded(&from, format->address_encoding);
	uint64_t size = take_encoded(&from, format->address_encoding & 0x0f);
	*array_push(tables->functions, tables->function_count) =
		(struct address_range){ start, start + size };
	uint64_t table = 0;
	if (format->table_encoding != DW_EH_PE_omit) {
		take_leb128(&from, false);
		table = take_encoded(&from, format->table_encoding);
	}
	return !from.cursor.failed &&
	       (!start || !table || read_landing_pads(object, start, table, tables));
}

bool exception_tables_read(const struct elf_object *object, struct exception_tables *ret)
{
	*ret = (struct exception_tables){ 0 };
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(object->elf, ".eh_frame", &header);
	if (!section)
		return true;
	Elf_Data *data = elf_rawdata(section, NULL);
	const unsigned char *identity = (const unsigned char *)elf_getident(object->elf, NULL);
	if (!data || !data->d_buf || !identity)
		return false;

	struct map formats = { 0 };
	int status = 0;
	bool is_understood = true;
	for (Dwarf_Off at = 0, next; is_understood; at = next) {
		Dwarf_CFI_Entry entry;
		if ((status = dwarf_next_cfi(identity, data, true, at, &next, &entry)))
			break;
		if (dwarf_cfi_cie_p(&entry)) {
			struct entry_format *format = xcalloc(1, sizeof(*format));
			free(map_put(&formats, at, format));
			is_understood = read_format(&entry.cie, format);
			continue;
		}
		const struct entry_format *format = map_get(&formats, entry.fde.CIE_pointer);
		struct table_cursor from = { cursor_over(entry.fde.start,
							 entry.fde.end - entry.fde.start),
					     data->d_buf, header.sh_addr };
		is_understood = format && read_function(object, from, format, ret);
	}
	map_destroy(&formats, free);
	return is_understood && status > 0;
}

void exception_tables_destroy(struct exception_tables *tables)
{
	free(tables->functions);
	free(tables->pads);
}
