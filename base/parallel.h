#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

namespace millrace {

constexpr int kMostThreads = 16;

/// Calls `work(first, count)` on every `chunk`-sized piece of [0, total), on up to `threads`
/// threads. If pieces throw, the earliest one's exception is rethrown, so the first fault in a file
/// is the one reported. Throws Error{Kind::kCancelled} soon after `stop` is requested.
void for_each_chunk(std::uint64_t total, std::uint64_t chunk, const std::stop_token& stop,
                    const std::function<void(std::uint64_t first, std::uint64_t count)>& work,
                    int threads = kMostThreads);

}  // namespace millrace
