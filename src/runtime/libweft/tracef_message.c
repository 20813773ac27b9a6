#include "runtime/libweft/tracef_message.h"

#include <stdio.h>

#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

void message_format(struct message *message, const char *format, va_list args)
{
	int saved = errno;
	va_list again;
	va_copy(again, args);
	int length = vsnprintf(message->inline_text, sizeof(message->inline_text), format, args);
	bool is_long = length >= (int)sizeof(message->inline_text);
	message->text = length < 0 ? format : message->inline_text;
	message->scratch = is_long ? scratch_take() : NULL;
	errno = saved; /* for %m */
	if (message->scratch) {
		vsnprintf(message->scratch, SCRATCH_SIZE, format, again);
		message->text = message->scratch;
	} else if (is_long) {
		str_append(message->inline_text + sizeof(message->inline_text) - sizeof("[cut]"),
			   "[cut]");
	}
	va_end(again);
	errno = saved;
}

void message_release(struct message *message)
{
	if (message->scratch)
		scratch_return(message->scratch);
}
