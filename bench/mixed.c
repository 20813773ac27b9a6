/* A server's mix of events, in an order that cannot be foreseen. Usage: mixed EVENTS */
#include <pthread.h>
#include <stdlib.h>
#include <weft.h>

WEFT_ENUM_TYPE(method, WEFT_LABEL("get", 0), WEFT_LABEL("put", 1));
WEFT_SPAN(server, request, WEFT_U64(id), WEFT_STRING(path));
WEFT_SPAN(server, query, WEFT_U32(table));
WEFT_EVENT(server, parsed, WEFT_ENUM(method, method), WEFT_U32(length), WEFT_BOOL(keeps));
WEFT_EVENT(server, numbers, WEFT_I32(a), WEFT_I64(b));
WEFT_EVENT(server, message, WEFT_I32(code), WEFT_STRING(text));
WEFT_EVENT(server, load, WEFT_F64(share), WEFT_PTR(pool));
WEFT_EVENT(server, shards, WEFT_ARRAY(U16, ids));

enum { THREADS = 4 };

static long events_each;

static uint32_t chance(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 33;
}

/* Gives how many events it was. */
static int step(uint64_t *state)
{
	static const uint16_t ids[] = { 3, 141, 5926, 53 };
	uint32_t number = chance(state);
	switch (number % 8) {
	case 0:
	case 1: {
		struct weft_span query = weft_enter(server, query, number % 50);
		weft_exit_with(&query, number % 97 ? 0 : -5);
		return 2;
	}
	case 2:
	case 3:
		weft_trace(server, message, (int32_t)(number % 600), "a string of 27 bytes, or so");
		return 1;
	case 4:
		weft_trace(server, load, number / 2147483648.0, state);
		return 1;
	case 5:
		weft_trace(server, shards, ids, number / 8 % 5);
		return 1;
	default:
		weft_trace(server, numbers, (int32_t)(number % 1000), (int64_t)number);
		return 1;
	}
}

static void *serve(void *seed)
{
	static const char *const paths[] = { "/", "/cart", "/api/v2/orders/recent" };
	uint64_t state = *(const uint64_t *)seed;
	for (long events = 0, id = 0; events < events_each; events += 3, id++) {
		weft_scope(server, request, id, paths[chance(&state) % 3]);
		weft_trace(server, parsed, id % 2, chance(&state) % 5000, id % 3);
		for (uint32_t steps = chance(&state) % 10; steps; steps--)
			events += step(&state);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	uint64_t seeds[THREADS];
	events_each = strtol(argv[argc - 1], NULL, 10) / THREADS;
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = i;
		if (pthread_create(&threads[i], NULL, serve, &seeds[i]) != 0)
			return 1;
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
