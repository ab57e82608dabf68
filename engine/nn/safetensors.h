#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace millrace {

using Metadata = std::map<std::string, std::string>;

/// A model's metadata have this key if PyG's class would take its weights and compute something
/// else. Its value names what the class lacks.
constexpr const char* kNotInPyg = "not_in_pyg";

constexpr const char* kChecksum = "checksum";

/// A row-major f32 array.
struct NamedArray {
  std::string name;
  std::vector<std::int64_t> shape;
  std::span<const float> values;
};

/// All that a learner carries from one step to the next, by name.
using LearnerArrays = std::map<std::string, std::span<const float>>;

/// The bytes of a safetensors file, with a checksum added to its metadata. They depend on the
/// arguments alone.
std::string encode_safetensors(const std::vector<NamedArray>& arrays, Metadata metadata);

/// A safetensors file, with its header read. Its errors are Kind::kInvalid.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(InputFile file);

  const InputFile& file() const { return file_; }
  const Metadata& metadata() const { return metadata_; }

  /// Reads the whole file, and refuses it if it has a checksum that it does not match.
  void verify() const;

  bool has(const std::string& name) const { return entries_.contains(name); }

  /// Refuses an array that is absent, of another shape or type, or not finite.
  std::vector<float> read(const std::string& name, const std::vector<std::int64_t>& shape) const;

 private:
  struct Entry {
    std::string type;
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0;  ///< In the file.
    std::uint64_t end = 0;
  };

  InputFile file_;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
};

}  // namespace millrace
