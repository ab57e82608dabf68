#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "engine/graph/time.h"
#include "importers/tables/cell.h"

// The parts that requests are made of. docs/scoring.md has their form.
namespace millrace {

/// An object's keys are sorted, so that finding one takes no longer in a hostile request.
using RequestJson = nlohmann::json;
/// Its keys keep their order.
using AnswerJson = nlohmann::ordered_json;

/// Refuses text that is no JSON object, or is nested deeper than any request is.
RequestJson parse_request(std::string_view text);

/// Refuses anything but an object with some of those keys.
void check_keys(const RequestJson& object, std::initializer_list<std::string_view> keys);

/// Null if the key is absent, or its value is null.
const RequestJson* member(const RequestJson& object, const char* key);
/// Empty likewise. Refuses a value that is not text.
std::string text_member(const RequestJson& object, const char* key);

/// As a table would have it. It views the value. Refuses a list or an object.
importers::Cell cell_of(const RequestJson& value);

std::optional<Time> time_member(const RequestJson& object, const char* key, TimeUnit unit);

/// The start of a value, for a message.
std::string shown(const RequestJson& value);
/// The first few names, in quotes and between commas.
std::string name_list(const std::vector<std::string>& names);

/// Returns what `read` does. An error gets the `place` in front, which is only made then.
auto within(const auto& place, const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", place(), error.what()));
  }
}

}  // namespace millrace
