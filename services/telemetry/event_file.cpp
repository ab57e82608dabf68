#include "services/telemetry/event_file.h"

#include <absl/crc/crc32c.h>
#include <absl/time/clock.h>
#include <fmt/format.h>
#include <google/protobuf/unknown_field_set.h>

#include <bit>

namespace millrace {
namespace {

using Fields = google::protobuf::UnknownFieldSet;

// The numbers of the fields of TensorFlow's Event, SessionLog, Summary and Summary.Value.
constexpr int kWallTime = 1;
constexpr int kStep = 2;
constexpr int kFileVersion = 3;
constexpr int kSummary = 5;
constexpr int kSessionLog = 7;
constexpr int kSessionStatus = 1;
constexpr int kValue = 1;
constexpr int kTag = 1;
constexpr int kSimpleValue = 2;

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".millrace";

std::string serialized(const Fields& fields) {
  std::string bytes;
  fields.SerializeToString(&bytes);
  return bytes;
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A TFRecord is two of these: the length of its data, and the data.
std::string with_checksum(const std::string& bytes) {
  constexpr std::uint32_t kMask = 0xa282ead8;
  return bytes +
         bytes_of(std::rotr(static_cast<std::uint32_t>(absl::ComputeCrc32c(bytes)), 15) + kMask);
}

}  // namespace

EventFile::EventFile(const Path& folder)
    : file_(folder / fmt::format("{}{}{}", kEventsPrefix,
                                 absl::FormatTime("%s.%E6f", absl::Now(), absl::UTCTimeZone()),
                                 kEventsSuffix)) {
  append(0, kFileVersion, "brain.Event:2");
}

void EventFile::start_from(std::uint64_t step) {
  constexpr int kStart = 1;
  Fields log;
  log.AddVarint(kSessionStatus, kStart);
  append(step, kSessionLog, serialized(log));
}

void EventFile::add(std::uint64_t step, const Points& points) {
  Fields summary;
  for (const auto& [tag, number] : points) {
    Fields value;
    value.AddLengthDelimited(kTag, tag);
    value.AddFixed32(kSimpleValue, std::bit_cast<std::uint32_t>(static_cast<float>(number)));
    summary.AddLengthDelimited(kValue, serialized(value));
  }
  append(step, kSummary, serialized(summary));
}

void EventFile::append(std::uint64_t step, int field, std::string_view content) {
  Fields event;
  event.AddFixed64(kWallTime, std::bit_cast<std::uint64_t>(
                                  absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch())));
  event.AddVarint(kStep, step);
  event.AddLengthDelimited(field, content);
  const std::string data = serialized(event);
  const std::string record =
      with_checksum(bytes_of<std::uint64_t>(data.size())) + with_checksum(data);
  file_.write(bytes_, std::span(record));
  bytes_ += record.size();
}

bool is_event_file(std::string_view name) {
  return name.starts_with(kEventsPrefix) && name.ends_with(kEventsSuffix);
}

void remove_event_files(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_event_file(entry.path().filename().native())) std::filesystem::remove(entry);
  }
}

}  // namespace millrace
