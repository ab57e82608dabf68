#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <functional>
#include "base/file.h"

namespace millrace {

using Metadata = std::map<std::string, std::string>;

/// A model's metadata have this key if PyG's class would take its weights and compute something
/// else. Its value names what the class lacks.
constexpr const char* kNotInPyg = "not_in_pyg";

constexpr const char* kChecksum = "checksum";

/// A row-major array.
struct NamedArray {
  std::string name;
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
  std::string_view type = "F32";  ///< Or "I64".
};

/// Takes a file's bytes, piece by piece.
using Append = std::function<void(std::span<const std::byte>)>;

/// All that a learner carries from one step to the next, by name.
using LearnerArrays = std::map<std::string, std::span<const float>>;

/// Writes a safetensors file, with a checksum added to its metadata. Its bytes depend on the
/// arguments alone.
void write_safetensors(const std::vector<NamedArray>& arrays, Metadata metadata,
                       const Append& append);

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

  /// The same for as many rows as `out` has room for, from row `first` on.
  void read_rows(const std::string& name, const std::vector<std::int64_t>& shape,
                 std::uint64_t first, std::span<float> out) const;
  /// A list of 64-bit integers, of any length.
  std::vector<std::uint64_t> read_integers(const std::string& name) const;

 private:
  struct Entry {
    std::string type;
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0;  ///< In the file.
    std::uint64_t end = 0;
  };

  const Entry& floats(const std::string& name, const std::vector<std::int64_t>& shape) const;

  InputFile file_;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
};

}  // namespace millrace
