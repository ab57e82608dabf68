#include "engine/dataset/file_sizes.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/meta.h"
#include "engine/graph/graph.h"

namespace millrace {
namespace {

constexpr std::string_view kWideIds =
    "That is exactly twice as many: it probably holds 64-bit ids. Save it with "
    "array.astype(numpy.uint32).tofile(path).";

/// Enough of a file's start to tell its type by.
template <class Word>
std::vector<Word> first_words(const InputFile& file) {
  std::vector<Word> words(std::min(file.size(), 4 * kMiB) / sizeof(Word));
  file.read(0, std::span(words));
  return words;
}

/// Says what the file is instead of a bare array, if its first bytes tell.
std::optional<std::string> foreign_format(const InputFile& file) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSignatures{{
      {"\x93NUMPY", "It is a .npy file, with a header. Save it with array.tofile(path) instead."},
      {"\x1F\x8B\x08", "It is compressed with gzip. Unpack it first."},
      {"PK\x03\x04", "It is an archive (.npz or torch.save). Save it with array.tofile(path)."},
      {"version https://git-lfs", "It is a Git LFS pointer. Run `git lfs pull` to get the data."},
  }};
  std::string head(std::min<std::uint64_t>(file.size(), 256), '\0');
  file.read(0, std::span(head));
  for (const auto& [signature, cause] : kSignatures) {
    if (head.starts_with(signature)) return std::string(cause);
  }
  if (!head.empty() && head.find_first_not_of("0123456789+-.eE,; \t\r\n") == std::string::npos) {
    return "It is text. Save it as a binary array, with array.tofile(path).";
  }
  return std::nullopt;
}

std::string default_cause(const InputFile& file, std::uint64_t expected_bytes) {
  return file.size() < expected_bytes
             ? "The file was probably cut short by a full disk or an interrupted copy. Copy it "
               "again."
             : "The file and meta.txt probably come from different graphs.";
}

/// "3 edges", or "13 bytes (not a whole number of edges)".
std::string holding(const InputFile& file, std::uint64_t unit_bytes, std::string_view noun) {
  if (file.size() % unit_bytes == 0) return counted(file.size() / unit_bytes, noun);
  return fmt::format("{} (not a whole number of {}-byte {}s)", counted(file.size(), "byte"),
                     unit_bytes, noun);
}

[[noreturn]] void mismatch(const InputFile& file, std::string_view held, std::string_view stated,
                           std::string_view cause) {
  fail(Kind::kInvalid, "{} holds {}, but meta.txt says {}.\n{}", file.path().native(), held, stated,
       foreign_format(file).value_or(std::string(cause)));
}

std::uint64_t offset_bytes(const Dataset& dataset) {
  return dataset.wide_offsets() ? 8 : 4;
}

/// The last whole entry of the offsets file, which should be the number of edges.
std::uint64_t last_offset(const Dataset& dataset) {
  const std::uint64_t width = offset_bytes(dataset);
  const std::uint64_t count = dataset.offsets().size() / width;
  std::uint64_t value = 0;
  if (count > 0) {
    dataset.offsets().read((count - 1) * width,
                           std::as_writable_bytes(std::span(&value, 1)).first(width));
  }
  return value;
}

void check_offsets(const Dataset& dataset) {
  const InputFile& file = dataset.offsets();
  const std::uint64_t width = offset_bytes(dataset);
  const std::uint64_t nodes = dataset.shape.nodes;
  const std::uint64_t expected = (nodes + 1) * width;
  if (file.size() == expected) return;

  const std::uint64_t count = file.size() / width;
  std::string cause = default_cause(file, expected);
  if (width == 4 && file.size() == 2 * expected) {
    cause = "That is exactly twice as many: it holds 64-bit offsets. Rename it to indptr64.bin.";
  } else if (width == 8 && 2 * file.size() == expected) {
    cause = "That is exactly half as many: it holds 32-bit offsets. Rename it to indptr.bin.";
  } else if (count > 1 && last_offset(dataset) * sizeof(NodeId) == dataset.neighbors().size()) {
    cause =
        fmt::format("Its last offset agrees with indices.bin, so set NUM_NODE to {}.", count - 1);
  } else if (count == nodes) {
    cause = "It probably lacks its last offset, which is the number of edges.";
  }
  mismatch(file, holding(file, width, "offset"),
           fmt::format("NUM_NODE {}, which needs {}", commas(nodes), commas(nodes + 1)), cause);
}

void check_neighbors(const Dataset& dataset) {
  const InputFile& file = dataset.neighbors();
  const std::uint64_t edges = dataset.shape.edges;
  const std::uint64_t expected = edges * sizeof(NodeId);
  const std::uint64_t last = last_offset(dataset);
  const std::string offsets_name = dataset.offsets().path().filename();
  if (file.size() != expected) {
    const bool twice = file.size() == 2 * expected;
    std::string cause =
        twice && last == edges ? std::string(kWideIds) : default_cause(file, expected);
    if (file.size() == last * sizeof(NodeId)) {
      cause = fmt::format(
          "{}{} agrees with the file, so set NUM_EDGE to {}.",
          twice ? "That is exactly twice as many: an undirected graph stores each edge in both "
                  "directions.\n"
                : "",
          offsets_name, last);
    }
    mismatch(file, holding(file, sizeof(NodeId), "edge"), "NUM_EDGE " + commas(edges), cause);
  }
  if (last != edges) {
    const bool too_narrow = edges > UINT32_MAX && !dataset.wide_offsets();
    fail(Kind::kInvalid, "{} ends at offset {}, but meta.txt and indices.bin have {}.\n{}",
         dataset.offsets().path().native(), commas(last), counted(edges, "edge"),
         too_narrow ? "32-bit offsets cannot count that far. Save them as 64-bit, in indptr64.bin."
                    : "It probably comes from another graph, or holds degrees and not their "
                      "running sum.");
  }
}

/// 32-bit integers have the size of f32. Read as that they are subnormal, and would train as zeros.
void refuse_integer_features(const InputFile& file) {
  constexpr std::uint32_t kSmallestNormalFloat = 0x0080'0000;
  const std::vector words = first_words<std::uint32_t>(file);
  const std::uint32_t largest = std::ranges::max(words);
  if (largest == 0 || largest >= kSmallestNormalFloat) return;
  fail(Kind::kInvalid,
       "{} holds 32-bit integers (up to {} at its start), where f32 is needed.\nSave it with "
       "array.astype(numpy.float32).tofile(path).",
       file.path().native(), commas(largest));
}

void check_features(const InputFile& file, const DatasetShape& shape) {
  if (shape.feature_type == FeatureType::kInt8) return;  // Only Millrace writes those.
  const std::uint64_t column_bytes = shape.nodes * size_of(shape.feature_type);
  const std::uint64_t expected = column_bytes * shape.feature_dim;
  const bool half = shape.feature_type == FeatureType::kF16;
  if (file.size() == expected) {
    if (!half) refuse_integer_features(file);
    return;
  }
  std::string cause;
  if (!half && 2 * file.size() == expected) {
    cause = "That is exactly half: if it holds f16, add the line \"FEAT_DATA_TYPE F16\". ";
  } else if (half && file.size() == 2 * expected) {
    cause = "That is exactly twice: if it holds f32, set FEAT_DATA_TYPE to F32. ";
  } else if (file.size() == shape.nodes * shape.feature_dim * sizeof(double)) {
    cause = "That is the size in f64: if so, save it with array.astype(numpy.float32). ";
  }
  if (file.size() > 0 && file.size() % column_bytes == 0) {
    cause += fmt::format("If it holds {}, set FEAT_DIM to {}.", name_of(shape.feature_type),
                         file.size() / column_bytes);
  } else {
    cause += default_cause(file, expected);
  }
  mismatch(file, counted(file.size(), "byte"),
           fmt::format("NUM_NODE {} and FEAT_DIM {}, which in {} need {}", commas(shape.nodes),
                       commas(shape.feature_dim), name_of(shape.feature_type), commas(expected)),
           cause);
}

/// Tells 32-bit labels from half a file of 64-bit ones, whose odd words hold nothing but a sign.
bool has_narrow_labels(const InputFile& file) {
  const std::vector words = first_words<std::int32_t>(file);
  for (std::size_t i = 1; i < words.size(); i += 2) {
    if (words[i] != 0 && words[i] != -1 && words[i] != INT32_MIN) return true;
  }
  return false;
}

void check_labels(const InputFile& file, const DatasetShape& shape) {
  const std::uint64_t expected = shape.nodes * sizeof(std::int64_t);
  if (file.size() == expected || (2 * file.size() == expected && has_narrow_labels(file))) return;
  std::string cause = default_cause(file, expected);
  const std::uint64_t count = file.size() / sizeof(std::int64_t);
  if (count > 0 && (count == shape.splits[kTrainSplit] || count == shape.seeds())) {
    cause = "It seems to cover only a split. Give every node a label, and -1 to unlabelled ones.";
  } else if (file.size() == expected * shape.classes) {
    cause = "It seems to be one-hot. Save one class number a node, with array.argmax(1).";
  } else if (2 * file.size() <= expected) {
    cause += " If it holds narrower integers, save it with array.astype(numpy.int64).";
  }
  mismatch(file, holding(file, sizeof(std::int64_t), "label"), "NUM_NODE " + commas(shape.nodes),
           cause);
}

void check_split(const InputFile& file, Split split, const DatasetShape& shape) {
  const std::uint64_t stated = shape.splits.at(split);
  const std::uint64_t expected = stated * sizeof(NodeId);
  if (file.size() == expected) return;
  std::string cause = default_cause(file, expected);
  if (file.size() == 2 * expected) {
    cause = kWideIds;
  } else if (file.size() == shape.nodes) {
    cause = "That is a byte a node, so probably a mask. Save the ids, from numpy.flatnonzero.";
  } else if (file.size() % sizeof(NodeId) == 0) {
    cause = fmt::format("If the file is whole and holds 32-bit ids, set {} to {}.",
                        kSplitKeys.at(split), file.size() / sizeof(NodeId));
  }
  mismatch(file, holding(file, sizeof(NodeId), "id"),
           fmt::format("{} {}", kSplitKeys.at(split), commas(stated)), cause);
}

}  // namespace

void check_file_sizes(const Dataset& dataset) {
  if (dataset.find(arrays::kNeighbors)) {
    check_offsets(dataset);
    check_neighbors(dataset);
  }
  if (dataset.features()) check_features(*dataset.features(), dataset.shape);
  if (const InputFile* const labels = dataset.find(arrays::kLabelTable))
    check_labels(*labels, dataset.shape);
  for (const Split split : kSplits) {
    if (const InputFile* const file = dataset.split(split))
      check_split(*file, split, dataset.shape);
  }
  // Labels may be narrower, and weights are checked only by a job that uses them.
  for (const auto& [array, file] : dataset.files) {
    const std::uint64_t expected = array->file_bytes(dataset.shape);
    if (file.size() == expected || array == &arrays::kLabelTable ||
        std::ranges::count(dataset.weights(), &file) > 0)
      continue;
    fail(Kind::kInvalid, "{} has {}, and should have {}, for {} values of {}. Copy it again.",
         file.path().native(), counted(file.size(), "byte"), commas(expected),
         fmt::join(array->dimensions(dataset.shape), " x "), array->stored_type(dataset.shape));
  }
}

}  // namespace millrace
