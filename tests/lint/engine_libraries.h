// What nearly every file includes. `./dev lint` precompiles it for clang-tidy.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <thread>
