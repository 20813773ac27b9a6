/* Compiled twice, with and without OTHER, into one program: one name with different fields. */
#include <weft.h>

WEFT_EVENT(test, shared, WEFT_U8(from));
void other(void);

/* C allows an inline function no static object, and no call to a static function. */
inline void emit_shared(uint8_t from)
{
	weft_trace(test, shared, from);
}

#ifdef OTHER
WEFT_EVENT(test, twin, WEFT_STRING(text), WEFT_F64(weight));
extern inline void emit_shared(uint8_t from);

void other(void)
{
	weft_trace(test, twin, "other", 1.5);
	emit_shared(2);
}
#else
WEFT_EVENT(test, twin, WEFT_U32(n));

int main(void)
{
	weft_trace(test, twin, 7);
	emit_shared(1);
	other();
	return 0;
}
#endif
