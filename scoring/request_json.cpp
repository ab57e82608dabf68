#include "scoring/request_json.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "importers/tables/time_cells.h"

namespace millrace {

RequestJson parse_request(std::string_view text) {
  constexpr int kDeepest = 16;
  if (json_depth(text) > kDeepest)
    fail(Kind::kInvalid, "the request is nested over {} deep, which is the limit.", kDeepest);
  try {
    return RequestJson::parse(text);
  } catch (const RequestJson::exception& error) {
    fail(Kind::kInvalid, "the request is not JSON: {}", error.what());
  }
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
