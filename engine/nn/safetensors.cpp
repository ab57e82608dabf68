#include "engine/nn/safetensors.h"

#include <bit>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"

namespace millrace {

static_assert(std::endian::native == std::endian::little);

std::string encode_safetensors(const std::vector<NamedArray>& arrays,
                               const std::map<std::string, std::string>& metadata) {
  nlohmann::ordered_json index{{"__metadata__", metadata}};
  std::uint64_t offset = 0;
  for (const NamedArray& array : arrays) {
    const std::uint64_t end = offset + array.values.size_bytes();
    index[array.name] = {{"dtype", "F32"}, {"shape", array.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = index.dump();
  header.resize(round_up(header.size(), 8), ' ');

  const std::uint64_t length = header.size();
  std::string file;
  file.reserve(sizeof length + length + offset);
  file.append(reinterpret_cast<const char*>(&length), sizeof length).append(header);
  for (const NamedArray& array : arrays) {
    file.append(reinterpret_cast<const char*>(array.values.data()), array.values.size_bytes());
  }
  return file;
}

}  // namespace millrace
