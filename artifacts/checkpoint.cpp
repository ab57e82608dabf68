#include "artifacts/checkpoint.h"

#include <sys/mman.h>

#include <boost/hash2/xxhash.hpp>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/stored_json.h"

namespace millrace {
namespace {

using Json = StoredJson;
using Checksum = std::uint64_t;

constexpr const char* kFormat = "millrace-checkpoint";

/// The arrays of a file that lists none, each of "parameters" values. They are also written first.
const std::vector<std::string> kFirstArrays{"weights", "adam_mean", "adam_square", "best_weights"};

Json or_null(const std::optional<double>& value) {
  return value ? Json(*value) : Json();
}

std::optional<double> number_in(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<double>());
}

Metrics metrics_in(const Json& json) {
  Metrics metrics;
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    if (json.contains(kMetricNames.at(i))) metrics.at(i) = number_in(json.at(kMetricNames.at(i)));
  }
  return metrics;
}

Json describe(const Checkpoint& checkpoint, std::size_t parameters) {
  Json history = Json::array();
  for (const EpochReport& epoch : checkpoint.history) {
    history.push_back({epoch.epoch, epoch.steps, epoch.train_loss, or_null(epoch.train_accuracy),
                       or_null(epoch.valid[kLoss]), or_null(epoch.valid[kAccuracy]), epoch.best,
                       epoch.seconds, by_name(epoch.valid, Json::object())});
  }
  const std::optional<SavedModel>& kept = checkpoint.kept;
  const Totals& totals = checkpoint.epoch_so_far;
  return {{"format", kFormat},
          {"format_version", checkpoint.revision},
          {"steps", checkpoint.steps},
          {"parameters", parameters},
          {"model", checkpoint.model},
          {"choices", checkpoint.choices},
          {"rounding", checkpoint.rounding},
          {"dataset", checkpoint.dataset},
          {"epoch_so_far",
           {{"loss", totals.loss}, {"correct", totals.correct}, {"seeds", totals.seeds}}},
          {"kept", kept ? Json{{"epoch", kept->epoch},
                               {"steps", kept->steps},
                               {"valid_accuracy", or_null(kept->valid[kAccuracy])},
                               {"valid", by_name(kept->valid, Json::object())},
                               {"link_score",
                                {kept->link_score.product, kept->link_score.scorer,
                                 kept->link_score.offset, kept->link_score.length_power}}}
                        : Json()},
          {"history", history}};
}

Checkpoint checkpoint_in(const Json& header) {
  Checkpoint checkpoint;
  checkpoint.steps = header.at("steps");
  checkpoint.model = header.at("model");
  checkpoint.revision = header.at("format_version");
  checkpoint.choices = header.value("choices", "");
  checkpoint.rounding = header.at("rounding");
  checkpoint.dataset = header.at("dataset");
  const Json& totals = header.at("epoch_so_far");
  checkpoint.epoch_so_far = {totals.at("loss"), totals.at("correct"), totals.at("seeds")};
  if (const Json& kept = header.at("kept"); !kept.is_null()) {
    const auto [product, scorer, offset, power] =
        kept.value("link_score", std::array{1.0F, 1.0F, 0.0F, 0.0F});
    checkpoint.kept = {kept.at("epoch"),
                       kept.at("steps"),
                       metrics_in(kept.at("valid")),
                       {},
                       {product, scorer, offset, power}};
  }
  for (const Json& row : header.at("history")) {
    checkpoint.history.push_back({row.at(0), row.at(1), row.at(2), number_in(row.at(3)),
                                  metrics_in(row.at(8)), row.at(6), row.at(7)});
  }
  return checkpoint;
}

bool is_whole(std::string_view file) {
  if (file.size() < sizeof(Checksum)) return false;
  const std::size_t covered = file.size() - sizeof(Checksum);
  Checksum stored = 0;
  std::memcpy(&stored, &file[covered], sizeof stored);
  boost::hash2::xxhash_64 hash;
  hash.update(file.data(), covered);
  return hash.result() == stored;
}

}  // namespace

void write_checkpoint(const Path& path, const Checkpoint& checkpoint, const LearnerArrays& arrays) {
  std::vector<std::string> names = kFirstArrays;
  for (const auto& [name, values] : arrays) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  Json json = describe(checkpoint, arrays.at(names[0]).size());
  for (const std::string& name : names)
    json["arrays"].push_back(Json::array({name, arrays.at(name).size()}));
  std::string header = json.dump();
  header.resize(round_up(header.size() + 1, sizeof(Checksum)), ' ');
  header.back() = '\n';
  write_atomically(path, [&](const OutputFile& file) {
    boost::hash2::xxhash_64 hash;
    std::uint64_t end = 0;
    const auto append = [&](std::span<const std::byte> bytes) {
      hash.update(bytes.data(), bytes.size());
      file.write(end, bytes);
      end += bytes.size();
    };
    append(std::as_bytes(std::span(header)));
    for (const std::string& name : names) append(std::as_bytes(arrays.at(name)));
    const Checksum checksum = hash.result();
    file.write(end, std::as_bytes(std::span(&checksum, 1)));
  });
}

CheckpointFile::CheckpointFile(Path path)
    : path_(std::move(path)),
      memory_(InputFile(path_).fd(), Access::kRead),
      bytes_(memory_.as<char>().data(), memory_.bytes().size()) {
  madvise(memory_.bytes().data(), bytes_.size(), MADV_SEQUENTIAL);
  // Every version ends in this checksum, so damage never passes for a later version.
  if (!is_whole(bytes_))
    fail(Kind::kInvalid, "{} is damaged: its checksum does not match.", path_.native());
  first_array_ = bytes_.find('\n') + 1;
  try {
    const Json header = Json::parse(bytes_.substr(0, first_array_));
    if (const int version = header.at("format_version"); version > kRevision) {
      fail(Kind::kNotNow,
           "{} has format version {}, and this release reads up to {}. Upgrade Millrace.",
           path_.native(), version, kRevision);
    }
    state_ = checkpoint_in(header);
    for (const std::string& name : kFirstArrays) sizes_.emplace_back(name, header.at("parameters"));
    if (header.contains("arrays")) header.at("arrays").get_to(sizes_);
  } catch (const Json::exception& error) {
    fail(Kind::kInvalid, "{} is damaged: {}", path_.native(), error.what());
  }
  std::uint64_t end = first_array_ + sizeof(Checksum);
  for (const auto& [name, size] : sizes_)
    end = std::min(end + capped_product({size, sizeof(float)}), kSizeCeiling);
  if (first_array_ % sizeof(float) != 0 || end != bytes_.size())
    fail(Kind::kInvalid, "{} is damaged: its length is not what it says.", path_.native());
}

LearnerArrays CheckpointFile::arrays() const {
  const auto* values = reinterpret_cast<const float*>(&bytes_[first_array_]);
  LearnerArrays arrays;
  for (const auto& [name, size] : sizes_)
    arrays[name] = {std::exchange(values, values + size), size};
  return arrays;
}

}  // namespace millrace
