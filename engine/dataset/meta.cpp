#include "engine/dataset/meta.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

constexpr std::string_view kSeparators = " \t=:,;|\"'";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSeparators), text.size()));
  return text.substr(0, text.find_last_not_of(kSeparators) + 1);
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

struct Line {
  std::string place;
  std::string key;
  std::string_view value;
};

template <class T>
void set_once(std::optional<T>& field, T value, const Line& line) {
  if (field && *field != value) {
    fail(Kind::kInvalid, "{} gives {} a second, different value. Delete the wrong line.",
         line.place, line.key);
  }
  field = value;
}

void set_number(std::optional<std::uint64_t>& field, std::uint64_t limit, const Line& line) {
  std::string_view digits = line.value;
  // A count that passed through a float. "2.000" is left alone: it may mean two thousand.
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (end != digits.end() || error == std::errc::invalid_argument) {
    fail(Kind::kInvalid,
         "{} gives {} as {}. Write one whole number in plain digits, as in \"{} 2708\".",
         line.place, line.key, excerpt(line.value), line.key);
  }
  if (error != std::errc() || value > limit) {
    fail(Kind::kInvalid, "{} gives {} as {}, and the limit is {}.", line.place, line.key,
         excerpt(line.value), commas(limit));
  }
  set_once(field, value, line);
}

FeatureType parse_type(const Line& line) {
  const std::string name = upper_case(line.value);
  if (name == "F32" || name == "FP32" || name == "FLOAT32") return FeatureType::kF32;
  if (name == "F16" || name == "FP16" || name == "FLOAT16") return FeatureType::kF16;
  if (name == "SCALED_I8") return FeatureType::kInt8;
  fail(Kind::kInvalid,
       "{} gives FEAT_DATA_TYPE as {}, and this release reads F32, F16 and SCALED_I8. Save "
       "feat.bin as F32 or F16, and say which.",
       line.place, excerpt(line.value));
}

/// Returns whether the key is one of ours or GNNLab's.
bool apply(const Line& line, Meta& meta) {
  if (line.key == "NUM_NODE") {
    set_number(meta.nodes, kMaxNodes, line);
  } else if (line.key == "NUM_EDGE") {
    set_number(meta.edges, kMaxEdges, line);
  } else if (line.key == "FEAT_DIM") {
    set_number(meta.feature_dim, kMaxFeatureDim, line);
  } else if (line.key == "NUM_CLASS") {
    set_number(meta.classes, kMaxClasses, line);
  } else if (line.key == "FEAT_DATA_TYPE") {
    set_once(meta.feature_type, parse_type(line), line);
  } else if (const auto* key = std::ranges::find(kSplitKeys, line.key); key != kSplitKeys.end()) {
    set_number(meta.splits.at(key - kSplitKeys.begin()), kMaxNodes, line);
  } else {
    return line.key.starts_with("NUM_LINK_");
  }
  return true;
}

}  // namespace

Meta parse_meta(std::string_view text, const Path& path) {
  if (text.find('\0') != std::string_view::npos) {
    fail(Kind::kInvalid, "{} holds zero bytes, so it is binary or UTF-16. Save it as UTF-8 text.",
         path.native());
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  Meta meta;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));

    const std::string_view content = trimmed(whole.substr(0, whole.find('#')));
    if (content.empty()) continue;
    const std::string_view key = content.substr(0, content.find_first_of(kSeparators));
    const Line line{.place = fmt::format("{}, line {},", path.native(), number),
                    .key = upper_case(key),
                    .value = trimmed(content.substr(key.size()))};
    constexpr std::size_t kMostWarnings = 5;
    if (!apply(line, meta) && meta.warnings.size() < kMostWarnings) {
      meta.warnings.push_back(
          fmt::format("{} has no known key and is ignored: {}", line.place, excerpt(whole)));
    }
  }
  return meta;
}

std::string format_meta(const DatasetShape& shape) {
  std::string text = fmt::format("NUM_NODE\t{}\nNUM_EDGE\t{}\nFEAT_DIM\t{}\nNUM_CLASS\t{}\n",
                                 shape.nodes, shape.edges, shape.feature_dim, shape.classes);
  for (const Split split : kSplits) {
    text += fmt::format("{}\t{}\n", kSplitKeys.at(split), shape.splits.at(split));
  }
  if (shape.feature_type == FeatureType::kF16) text += "FEAT_DATA_TYPE\tF16\n";
  if (shape.feature_type == FeatureType::kInt8) text += "FEAT_DATA_TYPE\tSCALED_I8\n";
  return text;
}

}  // namespace millrace
