#include "control/api/protocol.h"

static const struct message_header own_header = { { 'w', 'f', 't' }, PROTOCOL_VERSION, 0, 0, 0 };

size_t message_begin(struct text *out)
{
	text_add(out, &own_header, sizeof(own_header));
	return out->length - sizeof(own_header);
}

void message_end(struct text *out, size_t start)
{
	uint32_t size = out->length - start - sizeof(struct message_header);
	memcpy(out->data + start + offsetof(struct message_header, size), &size, sizeof(size));
}

void message_refuse(struct text *out, const char *reason)
{
	struct message_header header = own_header;
	header.version = '1';
	header.size = strlen(reason) + 1;
	header.status = 1;
	text_add(out, &header, sizeof(header));
	text_add(out, reason, header.size);
}

enum message_state message_peek(const struct text *in, size_t *ret_size)
{
	struct message_header header;
	*ret_size = 0;
	if (in->length < sizeof(header))
		return MESSAGE_PARTIAL;
	memcpy(&header, in->data, sizeof(header));
	if (memcmp(&header, &own_header, offsetof(struct message_header, size)) != 0)
		return MESSAGE_FOREIGN;
	*ret_size = header.size;
	return in->length - sizeof(header) < header.size ? MESSAGE_PARTIAL : MESSAGE_WHOLE;
}
