#include "scoring/request_json.h"

#include <fmt/ranges.h>

#include <boost/json/src.hpp>

#include "base/text.h"
#include "importers/tables/time_cells.h"

namespace millrace {
namespace {

constexpr std::size_t kDeepest = 16;

// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth.
RequestJson converted(const boost::json::value& value) {
  if (value.is_double() && !std::isfinite(value.get_double()))
    fail(Kind::kInvalid, "the request has a number beyond 1e308.");
  if (value.is_double()) return value.get_double();
  if (value.is_int64()) return value.get_int64();
  if (value.is_uint64()) return value.get_uint64();
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_bool()) return value.get_bool();
  if (value.is_null()) return nullptr;
  if (value.is_array()) {
    RequestJson::array_t list;
    list.reserve(value.get_array().size());
    for (const boost::json::value& item : value.get_array()) list.push_back(converted(item));
    return list;
  }
  RequestJson object = RequestJson::object();
  for (const auto& entry : value.get_object())
    object[std::string(entry.key())] = converted(entry.value());
  return object;
}

}  // namespace

/// Boost's parser reads numbers several times as fast as nlohmann's does.
RequestJson parse_request(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  boost::json::monotonic_resource memory(8 * text.size());
  boost::json::parse_options options;
  options.max_depth = kDeepest;
  options.numbers = boost::json::number_precision::precise;
  boost::json::parser parser({}, options);
  parser.reset(&memory);
  boost::system::error_code error;
  const std::size_t read = parser.write(text, error);
  if (error == boost::json::error::too_deep)
    fail(Kind::kInvalid, "the request is nested over {} deep, which is the limit.", kDeepest);
  if (error)
    fail(Kind::kInvalid, "the request is not JSON: {}, at byte {}.", error.message(),
         commas(std::min(read + 1, text.size())));
  return converted(parser.release());
}

void check_keys(const RequestJson& object, std::initializer_list<std::string_view> keys) {
  if (!object.is_object())
    fail(Kind::kInvalid, "{} stands where an object is wanted, with some of the keys {}.",
         shown(object), fmt::join(keys, ", "));
  for (const auto& entry : object.items()) {
    if (std::ranges::count(keys, entry.key()) == 0)
      fail(Kind::kInvalid, "there is no key {} here, only {}.", excerpt(entry.key()),
           fmt::join(keys, ", "));
  }
}

const RequestJson* member(const RequestJson& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

std::string text_member(const RequestJson& object, const char* key) {
  const RequestJson* const value = member(object, key);
  if (value && !value->is_string())
    fail(Kind::kInvalid, "{} is {}, and must be text.", key, shown(*value));
  return value ? value->get<std::string>() : "";
}

importers::Cell cell_of(const RequestJson& value) {
  if (value.is_string()) return importers::text_cell(value.get_ref<const std::string&>());
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number()) return value.get<std::int64_t>();
  if (value.is_boolean()) return std::string_view(value.get<bool>() ? "true" : "false");
  if (!value.is_null()) fail(Kind::kInvalid, "{} stands where one value is wanted.", shown(value));
  return {};
}

std::optional<Time> time_member(const RequestJson& object, const char* key, TimeUnit unit) {
  const RequestJson* const value = member(object, key);
  if (!value) return std::nullopt;
  return importers::flag_time(importers::to_text(cell_of(*value)), unit, key);
}

std::string shown(const RequestJson& value) {
  if (value.is_string()) return excerpt(value.get_ref<const std::string&>());
  if (value.is_array()) return "a list of " + commas(value.size());
  return value.is_object() ? "an object" : value.dump();
}

std::string name_list(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 20;
  std::vector<std::string> some(std::min(names.size(), kMostShown));
  std::ranges::transform(std::span(names).first(some.size()), some.begin(), excerpt);
  if (some.size() < names.size()) some.push_back(commas(names.size() - some.size()) + " more");
  return names.empty() ? "none" : fmt::to_string(fmt::join(some, ", "));
}

}  // namespace millrace
