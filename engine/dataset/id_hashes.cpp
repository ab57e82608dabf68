#include "engine/dataset/id_hashes.h"

#include <boost/hash2/fnv1a.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

template <class T>
void for_each_value(const InputFile& file, const std::stop_token& stop, const auto& visit) {
  std::vector<T> values;
  const std::uint64_t total = file.size() / sizeof(T);
  for (std::uint64_t first = 0; first < total; first += values.size()) {
    check_stop(stop);
    values.resize(std::min(kMiB / sizeof(T), total - first));
    file.read(first, std::span(values));
    for (const T value : values) visit(value);
  }
}

}  // namespace

std::uint64_t id_hash(std::string_view id) {
  boost::hash2::fnv1a_64 hash;
  hash.update(id.data(), id.size());
  return hash.result();
}

void for_each_id_hash(const Dataset& dataset, const std::stop_token& stop,
                      const std::function<void(NodeId node, std::uint64_t hash)>& visit) {
  const IdSource& ids = dataset.manifest.ids;
  const std::uint64_t nodes = dataset.shape.nodes;
  std::uint64_t seen = 0;
  const auto add = [&](std::string_view id) {
    if (seen < nodes) visit(static_cast<NodeId>(seen), id_hash(id));
    ++seen;
  };
  const auto add_number = [&](auto id) { add(fmt::format_int(id).c_str()); };
  if (ids.type == IdSource::kCounted) {
    while (seen < nodes) {
      check_stop(stop);
      add_number(static_cast<std::int64_t>(static_cast<std::uint64_t>(ids.first) + seen));
    }
    return;
  }
  const InputFile file(dataset.folder / ids.file(), dataset.root);
  if (ids.type == IdSource::kSigned) for_each_value<std::int64_t>(file, stop, add_number);
  if (ids.type == IdSource::kUnsigned) for_each_value<std::uint64_t>(file, stop, add_number);
  if (ids.type == IdSource::kText) {
    std::string line;
    for_each_value<char>(file, stop, [&](char letter) {
      if (letter == '\n') {
        add(line);
        line.clear();
      } else {
        line += letter;
      }
    });
  }
  if (seen != nodes) {
    fail(Kind::kInvalid,
         "{} has {}, and manifest.json wants one for each of the {}. Copy the dataset again.",
         file.path().native(), counted(seen, "id"), counted(nodes, "node"));
  }
}

}  // namespace millrace
