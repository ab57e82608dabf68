#include "engine/sampling/batch.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

enum HeaderWord : std::uint8_t { kPhase, kEpoch, kIndex, kUsedWords };

constexpr std::uint32_t kMirroredBit = 1 << 8;  ///< Of the phase's word.

// An array's role, relation and table share a word.
constexpr int kRelationShift = 8;
constexpr int kTableShift = 20;
constexpr std::uint32_t kPlaceMask = (1 << 12) - 1;

std::span<const std::uint32_t> words_of(const BatchArray& array, const std::byte* start) {
  return {reinterpret_cast<const std::uint32_t*>(start) + array.first, array.count};
}

/// Points the batch's views at its arrays, in memory that starts at `start` and is not read.
void bind_arrays(Batch& batch, const std::byte* start) {
  batch.bytes = {start, batch.bytes.size()};
  batch.blocks.clear();
  batch.nodes.assign(batch.rows.front().size(), {});
  batch.histories.assign(batch.nodes.size(), {});
  batch.lookups.assign(batch.nodes.size(), {});
  auto layer = static_cast<std::uint32_t>(batch.rows.size());
  for (const BatchArray& array : batch.arrays) {
    const std::span words = words_of(array, start);
    const std::span floats(reinterpret_cast<const float*>(words.data()), words.size());
    switch (array.role) {
      case BatchArray::kRows:
        --layer;
        break;
      case BatchArray::kOffsets:
        batch.blocks.push_back(
            {.offsets = words, .sources = {}, .layer = layer, .relation = array.relation});
        break;
      case BatchArray::kSources:
        batch.blocks.back().sources = words;
        break;
      case BatchArray::kWeights:
        batch.blocks.back().weights = floats;
        break;
      case BatchArray::kEdgeRows:
        batch.blocks.back().edge_rows = words;
        break;
      case BatchArray::kNodes:
        batch.nodes[array.table] = words;
        break;
      case BatchArray::kPairs:
        batch.pairs = words;
        break;
      case BatchArray::kHistory:
        batch.histories[array.table] = floats;
        break;
      case BatchArray::kExamples:
        batch.examples_of_seeds = words;
        break;
      case BatchArray::kPairFeatures:
        batch.pair_features = floats;
        break;
      case BatchArray::kLookups:
        batch.lookups[array.table] = words;
        break;
      case BatchArray::kPairOffsets:
        batch.pair_offsets = floats;
        break;
      case BatchArray::kPadding:
        break;
    }
  }
  std::ranges::stable_sort(batch.blocks, {}, &Block::layer);
}

void require_room(std::uint64_t words, std::uint64_t slot_words) {
  if (words <= slot_words) return;
  fail(Kind::kFailed,
       "a batch needs at least {}, and a slot of the queue holds {}.\n"
       "Raise --slot-bytes, or lower --batch-size or --fanout.",
       counted(words * sizeof(std::uint32_t), "byte"), commas(slot_words * sizeof(std::uint32_t)));
}

}  // namespace

std::span<const NodeId> Batch::seeds() const {
  for (std::size_t table = 0; table < nodes.size(); ++table) {
    if (rows.back()[table] > 0) return nodes[table].first(rows.back()[table]);
  }
  return {};
}

const Block& Batch::block(std::size_t layer, std::size_t relation) const {
  return *std::ranges::lower_bound(blocks, std::pair(layer, relation), {}, [](const Block& each) {
    return std::pair<std::size_t, std::size_t>(each.layer, each.relation);
  });
}

std::vector<Batch::FeatureRows> Batch::feature_rows() const {
  std::vector<FeatureRows> all;
  std::size_t layer = rows.size();
  for (const BatchArray& array : arrays) {
    if (array.role == BatchArray::kRows) --layer;
    const bool is_input =
        array.role == BatchArray::kNodes || (array.role == BatchArray::kSources && layer == 0);
    if ((is_input && lookups[array.table].empty()) || array.role == BatchArray::kEdgeRows ||
        array.role == BatchArray::kLookups)
      all.push_back({array.table, words_of(array, bytes.data())});
  }
  return all;
}

std::uint64_t Batch::feature_reads() const {
  std::uint64_t total = 0;
  for (const FeatureRows& read : feature_rows()) total += read.rows.size();
  return total;
}

std::uint64_t Batch::edges() const {
  std::uint64_t total = 0;
  for (const Block& block : blocks) total += block.sources.size();
  return total;
}

Batch Batch::moved_to(const std::byte* copy) const {
  Batch moved = *this;
  bind_arrays(moved, copy);
  return moved;
}

Batch read_batch(std::span<const std::byte> bytes) {
  const auto* const words = reinterpret_cast<const std::uint32_t*>(bytes.data());
  Batch batch;
  batch.key = {static_cast<Phase>(words[kPhase] % kMirroredBit), words[kEpoch], words[kIndex]};
  batch.is_mirrored = (words[kPhase] & kMirroredBit) != 0;
  batch.bytes = std::as_bytes(std::span(words, words[kUsedWords]));
  for (std::uint32_t at = kBatchHeaderWords; at < words[kUsedWords];
       at += kArrayHeaderWords + words[at + 1]) {
    const BatchArray& array = batch.arrays.emplace_back(
        static_cast<BatchArray::Role>(words[at] & 0xFF), words[at] >> kRelationShift & kPlaceMask,
        words[at] >> kTableShift, at + kArrayHeaderWords, words[at + 1]);
    if (array.role == BatchArray::kRows)
      batch.rows.emplace(batch.rows.begin(), words + array.first,
                         words + array.first + array.count);
  }
  bind_arrays(batch, bytes.data());
  return batch;
}

Random hop_random(const Sampling& sampling, const BatchKey& key, std::size_t hop,
                  std::uint32_t relation) {
  const bool fixed = sampling.fixed_evaluation && key.evaluates();
  const Random random = (fixed ? layer_key(sampling.layers() - 1 - hop) : key)
                            .random(sampling.seed, Purpose::kNeighbors)
                            .at(fixed ? 0 : hop);
  // Far from the indices that a method uses below the first relation's.
  return relation == 0 ? random : random.at(UINT64_MAX / 2 + relation);
}

BatchWriter::BatchWriter(std::span<std::byte> slot)
    : slot_(reinterpret_cast<std::uint32_t*>(slot.data()),
            std::min<std::uint64_t>(slot.size(), kMaxBatchBytes) / sizeof(std::uint32_t)) {}

BatchWriter::BatchWriter(std::span<std::byte> slot, const BatchKey& key) : BatchWriter(slot) {
  require_room(kBatchHeaderWords, slot_.size());
  slot_[kPhase] = static_cast<std::uint32_t>(key.phase);
  slot_[kEpoch] = static_cast<std::uint32_t>(key.epoch);
  slot_[kIndex] = static_cast<std::uint32_t>(key.index);
  slot_[kUsedWords] = kBatchHeaderWords;
}

std::span<std::uint32_t> BatchWriter::add(BatchArray::Role role, std::uint64_t count,
                                          std::uint32_t table) {
  require(kArrayHeaderWords + count);
  const std::span array = slot_.subspan(slot_[kUsedWords], kArrayHeaderWords + count);
  array[0] = role | relation_ << kRelationShift | table << kTableShift;
  array[1] = static_cast<std::uint32_t>(count);
  slot_[kUsedWords] += array.size();
  return array.subspan(kArrayHeaderWords);
}

std::span<float> BatchWriter::add_table(BatchArray::Role role, std::uint64_t count,
                                        std::uint32_t table) {
  static_assert(2 * kArrayHeaderWords % 4 == 0);
  std::ranges::fill(add(BatchArray::kPadding, (4 - slot_[kUsedWords] % 4) % 4), 0);
  return {reinterpret_cast<float*>(add(role, count, table).data()), count};
}

void BatchWriter::add_layer(const HopPlan& hop, std::span<const std::uint32_t> known) {
  const std::span rows = add(BatchArray::kRows, known.size());
  std::ranges::fill(rows, 0);
  for (const std::uint32_t table : hop.tables) rows[table] = known[table];
}

void BatchWriter::set_mirrored() {
  slot_[kPhase] |= kMirroredBit;
}

std::size_t BatchWriter::bytes() const {
  return slot_[kUsedWords] * sizeof(std::uint32_t);
}

void BatchWriter::expect_draws(std::uint64_t count, bool walks) const {
  if (!walks || count > UINT32_MAX) require(count);
}

void BatchWriter::require(std::uint64_t words) const {
  require_room(slot_[kUsedWords] + words, slot_.size());
}

}  // namespace millrace
