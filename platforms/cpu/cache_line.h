#pragma once

namespace opyard {

constexpr int kCacheLineBytes = 64;

}  // namespace opyard
