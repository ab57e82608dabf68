#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace millrace {

/// A row-major f32 array.
struct NamedArray {
  std::string name;
  std::vector<std::int64_t> shape;
  std::span<const float> values;
};

/// The bytes of a safetensors file. They depend on the arguments alone.
std::string encode_safetensors(const std::vector<NamedArray>& arrays,
                               const std::map<std::string, std::string>& metadata);

}  // namespace millrace
