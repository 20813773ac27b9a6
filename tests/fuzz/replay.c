/* Takes the place of libFuzzer: gives each file to the target once, and says what became of it. */
#include <fcntl.h>

#include "base/file.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		scoped_text struct text contents = { 0 };
		require(file_read(AT_FDCWD, argv[i], SIZE_MAX / 2, &contents) == 0);
		// With no room to spare, so that a sanitizer sees a read past the end.
		scoped_free char *exact = xrealloc(NULL, contents.length);
		memcpy(exact, text_string(&contents), contents.length);
		fuzz(exact, contents.length);
		printf("%s %s\n", fuzz_take_used() ? "used" : "refused", argv[i]);
		fflush(stdout);
	}
}
