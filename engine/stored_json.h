#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

namespace millrace {

/// nlohmann casts any number to an integer, which turns -1 into 2^64 - 1 and is undefined for 1e30.
/// This throws for one that the integer cannot hold.
template <class T, class = void>
struct ExactSerializer : nlohmann::adl_serializer<T> {};

template <class T>
struct ExactSerializer<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>> {
  template <class Json>
  static void to_json(Json& json, T value) {
    nlohmann::to_json(json, value);
  }

  template <class Json>
  static void from_json(const Json& json, T& value) {
    const auto take = [&](auto number) {
      value = static_cast<T>(number);
      return std::in_range<T>(number);
    };
    bool fits = false;
    if (json.is_number_unsigned()) {
      fits = take(json.template get_ref<const std::uint64_t&>());
    } else if (json.is_number_integer()) {
      fits = take(json.template get_ref<const std::int64_t&>());
    } else if (const auto* const real = json.template get_ptr<const double*>()) {
      fits = std::abs(*real) < 0x1p53 && *real == std::floor(*real) &&
             take(static_cast<std::int64_t>(*real));
    }
    if (fits) return;
    throw Json::type_error::create(302, "a whole number within its range is needed", &json);
  }
};

/// For the files that Millrace stores, which may come back damaged. It keeps its keys' order.
using StoredJson =
    nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t,
                         std::uint64_t, double, std::allocator, ExactSerializer>;

}  // namespace millrace
