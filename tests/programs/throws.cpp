/* Functions to probe, that exceptions pass through. */
#include <cstdio>
#include <stdexcept>

namespace shop
{
struct Till {
	int total = 0;
	__attribute__((noinline)) int charge(int amount);
	__attribute__((noinline)) int charge(const char *voucher);
};

int Till::charge(int amount)
{
	if (amount % 4 == 3)
		throw std::runtime_error("declined");
	return total += amount;
}

int Till::charge(const char *voucher)
{
	return total -= *voucher;
}

__attribute__((noinline)) int checkout(Till &till, int amount)
{
	return till.charge(amount) + 1;
}
} // namespace shop

static int refuse(int)
{
	throw std::runtime_error("refused");
}

// Optimised, it loads from an array and jumps through a register, much as a switch does.
__attribute__((noinline)) int dispatch(int (*handler)(int), const int *ids, long index)
{
	return handler(ids[index]);
}

int main(int argc, char **)
{
	shop::Till till;
	try {
		int (*volatile handler)(int) = refuse;
		if (argc > 1)
			dispatch(handler, &argc, argc - 2);
	} catch (const std::runtime_error &error) {
		std::puts(error.what());
	}
	for (int amount = 0; amount < 8; amount++) {
		try {
			std::printf("%d\n", shop::checkout(till, amount));
		} catch (const std::runtime_error &error) {
			std::puts(error.what());
		}
	}
	return 7;
}
