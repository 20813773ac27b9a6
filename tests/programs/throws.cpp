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

int main()
{
	shop::Till till;
	for (int amount = 0; amount < 8; amount++) {
		try {
			std::printf("%d\n", shop::checkout(till, amount));
		} catch (const std::runtime_error &error) {
			std::puts(error.what());
		}
	}
	return 7;
}
