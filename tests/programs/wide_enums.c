/* Emits enums whose labels have the most negative value. */
#include "common.h"

WEFT_ENUM_TYPE(mixed, WEFT_LABEL("least", INT64_MIN), WEFT_LABEL("negative", -5),
	       WEFT_LABEL("one", 1));
WEFT_ENUM_TYPE(extreme, WEFT_LABEL("least */", INT64_MIN));
WEFT_EVENT(test, wide, WEFT_ENUM(mixed, some), WEFT_ENUM(extreme, all));

int main(void)
{
	weft_trace(test, wide, INT64_MIN, INT64_MIN);
	weft_trace(test, wide, -5, 1);
	weft_trace(test, wide, 1, 1);
}
