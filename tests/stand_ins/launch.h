// g++ cannot parse `kernel<<<configuration>>>(arguments)`, so compiler.py rewrites it as
// `kernel * Launch(configuration)(arguments)`.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace stand_in {

struct Body {
  void (*call)(const void*);
  const void* closure;

  void operator()() const { call(closure); }
};

template <class Launch, class Start>
struct Bound {
  Start start;

  template <class Kernel>
  friend void operator*(const Kernel& kernel, const Bound& bound) {
    static_assert(Launch::kTakesPointers || std::is_function_v<Kernel>,
                  "a launch must name its kernel");
    bound.start(kernel);
  }
};

// Each stand-in's Launch derives from this, and has `run(Body)`.
template <class Launch>
struct Launcher {
  static constexpr bool kTakesPointers = true;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    const auto start = [&](auto kernel) {
      const auto body = [&] { kernel(arguments...); };
      static_cast<const Launch*>(this)->run(
          {[](const void* closure) { (*static_cast<decltype(&body)>(closure))(); }, &body});
    };
    return Bound<Launch, decltype(start)>{start};
  }
};

}  // namespace stand_in
