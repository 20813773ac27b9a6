// Events from the places that only C++ has.
#include <stdexcept>
// As when a C header that declares events is wrapped.
extern "C" {
#include <weft.h>
}

namespace shop
{
enum class state : short { open = 1 };
WEFT_ENUM_TYPE(state, WEFT_LABEL("open", state::open));
WEFT_EVENT(test, size, WEFT_U64(bytes), WEFT_ENUM(state, now));
WEFT_SPAN(test, risky);

template <typename T>
inline void measure()
{
	weft_trace(test, size, sizeof(T), state::open);
}

struct door {
	static void slam()
	{
		weft_scope(test, risky);
		throw std::runtime_error("slammed");
	}
};
} // namespace shop

int main()
{
	shop::measure<char>();
	[] { shop::measure<double>(); }();
	try {
		shop::door::slam();
	} catch (const std::runtime_error &) {
		return 0;
	}
	return 1;
}
