#include "importers/nodes/gathered_ids.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "engine/dataset/shape.h"

namespace millrace::importers {

namespace {

/// How many ids ahead their data is fetched. From ten million nodes on, even the bitmap outgrows a
/// core's cache.
constexpr std::size_t kAhead = 24;

}  // namespace

// A bit for each id and a 32-bit count for each 64 of them.
GatheredIds::GatheredIds(IdCells cells, std::uint64_t memory)
    : cells_(cells),
      small_limit_(cells.type == IdType::kText ? 0 : std::min<std::uint64_t>(memory / 2, 1 << 30)),
      small_(small_limit_) {}

std::optional<std::uint32_t> GatheredIds::small_id(const Rows& rows, std::size_t column,
                                                   std::size_t row) const {
  if (cells_.type == IdType::kText) return std::nullopt;
  const Integer id = cells_.integer(rows, column, row);
  return id >= 0 && id < Integer{small_limit_} ? std::optional<std::uint32_t>(id) : std::nullopt;
}

void GatheredIds::gather(const Rows& rows, std::size_t column, std::span<std::uint32_t> keys) {
  const std::span<const std::int64_t> integers = rows.columns[column].integers;
  const std::uint64_t limit = small_limit_;
  std::uint64_t end = 0;
  const std::uint64_t* const words = small_.words().data();
  std::vector<std::uint32_t> others;
  for (std::size_t row = 0; row < keys.size(); ++row) {
    if (row + kAhead < integers.size())
      __builtin_prefetch(words + std::min<std::uint64_t>(integers[row + kAhead], limit) / 64);
    const std::uint64_t id =
        integers.empty() ? small_id(rows, column, row).value_or(UINT32_MAX) : integers[row];
    if (id < limit) {
      keys[row] = id;
      end = std::max(end, id + 1);
      small_.add(id);
    } else {
      others.push_back(row);
    }
  }
  IdCells::Keys texts;
  cells_.keys(rows, column, others, texts);
  const std::vector<Names::Added> added = others_.add(texts.views);
  for (std::size_t i = 0; i < others.size(); ++i) {
    const auto [number, is_new] = added[i];
    const std::size_t row = others[i];
    if (is_new && cells_.type == IdType::kText) check_name(texts.views[i], rows, row);
    if (limit + number >= kMaxNodes) {
      rows.refuse(row,
                  "there are more than {} such ids, which is the limit. Number the nodes from 0, "
                  "and pass --nodes.",
                  commas(kMaxNodes - limit));
    }
    keys[row] = limit + number;
  }
  for (std::uint64_t seen = small_end_;
       seen < end && !small_end_.compare_exchange_weak(seen, end);) {
  }
}

std::span<const std::uint64_t> GatheredIds::used_words() const {
  return small_.words().first(ceil_div(small_end_, 64));
}

GatheredIds::Extent GatheredIds::extent() const {
  Extent extent{others_.size(), 0, std::max<std::uint64_t>(small_end_, 1) - 1};
  for (const std::uint64_t word : used_words()) extent.count += std::popcount(word);
  while (extent.least < extent.largest && !small_.has(extent.least)) ++extent.least;
  return extent;
}

void GatheredIds::seal() {
  if (const Extent all = extent(); others_.size() == 0 && all.count == all.largest - all.least + 1)
    gapless_from_ = all.least;
  sorted_others_ = others_.sorted();
  if (cells_.type == IdType::kInteger) {
    const auto is_negative = [](Names::Entry entry) { return integer_of_key(entry.text()) < 0; };
    negatives_ = std::ranges::partition_point(sorted_others_, is_negative) - sorted_others_.begin();
  }
  size_ = negatives_;
  first_of_word_.reserve(used_words().size());
  for (const std::uint64_t word : used_words()) {
    first_of_word_.push_back(size_);
    size_ += std::popcount(word);
  }
  node_of_other_.resize(sorted_others_.size());
  for (std::size_t i = 0; i < sorted_others_.size(); ++i) {
    if (i + kAhead < sorted_others_.size()) sorted_others_[i + kAhead].prefetch();
    node_of_other_[sorted_others_[i].number()] = i < negatives_ ? i : size_++;
  }
}

void GatheredIds::resolve(std::span<std::uint32_t> keys) const {
  if (const auto first = gapless_from_) {
    for (std::uint32_t& key : keys) key -= *first;
    return;
  }
  const std::span<const std::uint64_t> words = small_.words();
  const std::uint64_t limit = small_limit_;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (i + kAhead < keys.size() && keys[i + kAhead] < limit) {
      __builtin_prefetch(&words[keys[i + kAhead] / 64]);
      __builtin_prefetch(&first_of_word_[keys[i + kAhead] / 64]);
    } else if (i + kAhead < keys.size()) {
      __builtin_prefetch(&node_of_other_[keys[i + kAhead] - limit]);
    }
    std::uint32_t& key = keys[i];
    const std::uint64_t below = (std::uint64_t{1} << key % 64) - 1;
    key = key < limit ? first_of_word_[key / 64] + std::popcount(words[key / 64] & below)
                      : node_of_other_[key - limit];
  }
}

void GatheredIds::find(const Rows& rows, std::size_t column, std::span<NodeId> out) const {
  constexpr NodeId kNone = UINT32_MAX;
  std::vector<std::uint32_t> others;
  for (std::size_t row = 0; row < rows.count; ++row) {
    const std::optional<std::uint32_t> id = small_id(rows, column, row);
    out[row] = id && small_.has(*id) ? *id : kNone;
    if (!id) others.push_back(row);
  }
  IdCells::Keys texts;
  cells_.keys(rows, column, others, texts);
  const auto found = others_.find(texts.views);
  for (std::size_t i = 0; i < others.size(); ++i) {
    if (const auto number = found[i]) out[others[i]] = small_limit_ + *number;
  }
  if (const std::size_t row = std::ranges::find(out, kNone) - out.begin(); row < rows.count) {
    const std::string id = excerpt(to_text(rows.columns[column].exact(row)));
    if (!absence_.empty()) rows.refuse(row, "the id {} {}", id, absence_);
    rows.refuse(row,
                "no edge, feature or label has the node id {}. Remove that row, or check that "
                "the files use the same ids.",
                id);
  }
  resolve(out.first(rows.count));
}

void GatheredIds::for_each(const std::function<void(Integer, std::string_view)>& visit) const {
  const auto visit_others = [&](std::span<const Names::Entry> entries) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (i + kAhead < entries.size()) entries[i + kAhead].prefetch();
      const Names::Entry entry = entries[i];
      visit(cells_.type == IdType::kInteger ? integer_of_key(entry.text()) : 0, entry.text());
    }
  };
  visit_others(std::span(sorted_others_).first(negatives_));
  Integer base = 0;
  for (std::uint64_t word : used_words()) {
    for (; word != 0; word &= word - 1) visit(base + std::countr_zero(word), {});
    base += 64;
  }
  visit_others(std::span(sorted_others_).subspan(negatives_));
}

}  // namespace millrace::importers
