#include "engine/nn/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <boost/hash2/xxhash.hpp>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/stored_json.h"

namespace millrace {

static_assert(std::endian::native == std::endian::little);

namespace {

/// XXH64 of each key and value of the metadata and then of each array's name and
/// bytes, in the order of the keys and names.
class ModelHash {
 public:
  explicit ModelHash(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != kChecksum) add(std::as_bytes(std::span<const char>(key + value)));
    }
  }

  void add(std::span<const std::byte> bytes) { hash_.update(bytes.data(), bytes.size()); }
  std::string text() { return fmt::format("{:016x}", hash_.result()); }

 private:
  boost::hash2::xxhash_64 hash_;
};

}  // namespace

void write_safetensors(const std::vector<NamedArray>& arrays, Metadata metadata,
                       const Append& append) {
  std::vector<NamedArray> sorted = arrays;
  std::ranges::sort(sorted, {}, &NamedArray::name);
  ModelHash sum(metadata);
  for (const NamedArray& array : sorted) {
    sum.add(std::as_bytes(std::span(array.name)));
    sum.add(array.bytes);
  }
  metadata[kChecksum] = sum.text();
  StoredJson index{{"__metadata__", metadata}};
  std::uint64_t offset = 0;
  for (const NamedArray& array : arrays) {
    const std::uint64_t end = offset + array.bytes.size();
    index[array.name] = {
        {"dtype", array.type}, {"shape", array.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = index.dump();
  header.resize(round_up(header.size(), 8), ' ');

  const std::uint64_t length = header.size();
  append(std::as_bytes(std::span(&length, 1)));
  append(std::as_bytes(std::span(header)));
  for (const NamedArray& array : arrays) append(array.bytes);
}

SafetensorsFile::SafetensorsFile(InputFile file) : file_(std::move(file)) {
  const auto refuse = [&] {
    fail(Kind::kInvalid,
         "{} is damaged, or is no safetensors file. Give a run's model.safetensors.",
         file_.path().native());
  };
  std::uint64_t length = 0;
  if (file_.size() < sizeof length) refuse();
  file_.read(0, std::span(&length, 1));
  if (length > std::min(file_.size() - sizeof length, 128 * kMiB)) refuse();
  std::string text(length, ' ');
  file_.read(sizeof length, std::span(text));
  const std::uint64_t start = sizeof length + length;
  if (json_depth(text) > 4) refuse();
  try {
    const StoredJson index = StoredJson::parse(text);
    for (const auto& [name, entry] : index.items()) {
      if (name == "__metadata__") {
        metadata_ = entry;
        continue;
      }
      const std::array<std::uint64_t, 2> offsets = entry.at("data_offsets");
      if (offsets[0] > offsets[1] || offsets[1] > file_.size() - start) refuse();
      entries_[name] = {entry.at("dtype"), entry.at("shape"), start + offsets[0],
                        start + offsets[1]};
    }
  } catch (const StoredJson::exception&) {
    refuse();
  }
}

void SafetensorsFile::verify() const {
  const auto stated = metadata_.find(kChecksum);
  if (stated == metadata_.end()) return;
  ModelHash sum(metadata_);
  std::vector<std::byte> piece(kMiB);
  for (const auto& [name, entry] : entries_) {
    sum.add(std::as_bytes(std::span(name)));
    for (std::uint64_t at = entry.begin; at < entry.end; at += piece.size()) {
      const std::span some =
          std::span(piece).first(std::min<std::uint64_t>(piece.size(), entry.end - at));
      file_.read(at, some);
      sum.add(some);
    }
  }
  if (sum.text() == stated->second) return;
  fail(
      Kind::kInvalid,
      "{} is damaged: it does not match its checksum. Copy it again. If you changed it on purpose, "
      "save it without the key \"{}\" in its metadata.",
      file_.path().native(), kChecksum);
}

const SafetensorsFile::Entry& SafetensorsFile::floats(
    const std::string& name, const std::vector<std::int64_t>& shape) const {
  const auto found = entries_.find(name);
  std::uint64_t bytes = sizeof(float);
  for (const std::int64_t size : shape) bytes *= size;
  if (found == entries_.end() || found->second.type != "F32" || found->second.shape != shape ||
      found->second.end - found->second.begin != bytes) {
    fail(Kind::kInvalid, "{} has no array {} of {} f32 values, which the model needs.",
         file_.path().native(), name, fmt::join(shape, " x "));
  }
  return found->second;
}

std::vector<float> SafetensorsFile::read(const std::string& name,
                                         const std::vector<std::int64_t>& shape) const {
  const Entry& entry = floats(name, shape);
  std::vector<float> values((entry.end - entry.begin) / sizeof(float));
  read_rows(name, shape, 0, values);
  return values;
}

void SafetensorsFile::read_rows(const std::string& name, const std::vector<std::int64_t>& shape,
                                std::uint64_t first, std::span<float> out) const {
  file_.read(floats(name, shape).begin + first * shape.back() * sizeof(float),
             std::as_writable_bytes(out));
  if (!std::ranges::all_of(out, [](float value) { return std::isfinite(value); }))
    fail(Kind::kInvalid, "{} in {} has values that are not finite.", name, file_.path().native());
}

std::vector<std::uint64_t> SafetensorsFile::read_integers(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.type != "I64")
    fail(Kind::kInvalid, "{} has no array {} of 64-bit integers, which the model needs.",
         file_.path().native(), name);
  std::vector<std::uint64_t> values((found->second.end - found->second.begin) /
                                    sizeof(std::uint64_t));
  file_.read(found->second.begin, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace millrace
