/* Fuzzes a trace's streams and sidecar files, and leaves its metadata as it is. */
#include "traces.h"

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, UNUSED unsigned seed)
{
	struct cursor input = cursor_over(data, size);
	fuzz_part(&input);
	size_t kept = cursor_left(&input) ? size - cursor_left(&input) : 0;
	return kept + LLVMFuzzerMutate(data + kept, size - kept, room - kept);
}

void fuzz(const char *data, size_t size)
{
	read_trace(data, size);
}
