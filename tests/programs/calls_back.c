/* A library with no event of its own. */
void call_back(void (*function)(void))
{
	function();
	__asm__ volatile("");
}
