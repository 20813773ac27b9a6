/* Throws through much of the standard library, and prints what was destroyed and caught. */
#include <algorithm>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>

namespace
{

struct Guard {
	int depth;

	~Guard()
	{
		std::cout << "destroyed " << depth << '\n';
	}
};

__attribute__((noinline)) int fail(int how)
{
	switch (how) {
	case 0:
		return std::stoi("none");
	case 1:
		return std::map<int, int>().at(how);
	case 2:
		return std::regex_match("a", std::regex("(a"));
	case 3:
		return std::function<int()>()();
	case 4:
		return std::async(std::launch::async, fail, 0).get();
	case 5: {
		std::istringstream text("x");
		text.exceptions(std::ios::failbit);
		text >> how;
		return how;
	}
	case 6: {
		std::vector<int> numbers{ 3, 1, 2 };
		std::sort(numbers.begin(), numbers.end(), [](int, int) { return fail(1) != 0; });
		return numbers[0];
	}
	default:
		return std::regex_search("a needle here", std::regex("ne+d(le|ful)"));
	}
}

__attribute__((noinline)) int descend(int depth, int how)
{
	const Guard guard{ depth };
	try {
		return depth ? descend(depth - 1, how) + 1 : fail(how);
	} catch (const std::out_of_range &) {
		std::throw_with_nested(std::runtime_error("nested"));
	}
}

} // namespace

int main()
{
	for (int how = 0; how < 8; how++) {
		try {
			std::cout << descend(3, how) << '\n';
		} catch (const std::exception &error) {
			std::cout << "caught " << error.what() << '\n';
		}
	}
	return 7;
}
