#include "engine/features/cpu/row_sums.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/features/cpu/row_sums.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfBits = hn::Rebind<Half, Floats>;
using Vector = hn::Vec<Floats>;

/// Reads `count` values of a row from `column` on. With kWhole, they fill a vector.
template <FeatureType kStored, FeatureType kReadAs>
struct Reader {
  template <bool kWhole>
  static HWY_INLINE Vector read(const std::byte* row, std::size_t column, std::size_t count) {
    if constexpr (kStored == FeatureType::kF16) {
      const Half* const from = reinterpret_cast<const Half*>(row) + column;
      const auto bits = kWhole ? hn::LoadU(HalfBits(), from) : hn::LoadN(HalfBits(), from, count);
      return hn::PromoteTo(Floats(), hn::BitCast(Halves(), bits));
    } else {
      const float* const from = reinterpret_cast<const float*>(row) + column;
      const Vector values = kWhole ? hn::LoadU(Floats(), from) : hn::LoadN(Floats(), from, count);
      if constexpr (kReadAs == FeatureType::kF32) return values;
      return hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), values));
    }
  }
};

/// Reads a table that has no cache.
template <class Read>
struct OneTier {
  template <bool kWhole>
  static HWY_INLINE Vector read(const RowTable& table, std::uint32_t index, std::size_t column,
                                std::size_t count) {
    return Read::template read<kWhole>(table.row(index), column, count);
  }
};

template <class ReadCache, class ReadTable>
struct TwoTiers {
  template <bool kWhole>
  static HWY_INLINE Vector read(const RowTable& table, std::uint32_t index, std::size_t column,
                                std::size_t count) {
    const std::byte* const cached = table.cached_row(index);
    return cached ? ReadCache::template read<kWhole>(cached, column, count)
                  : ReadTable::template read<kWhole>(table.row(index), column, count);
  }
};

/// Keeps the rows of the next few lists on their way from memory.
class Lookahead {
 public:
  Lookahead(const RowTable& table, RowLists lists)
      : table_(table),
        rows_(lists.rows),
        next_(lists.offsets.front()),
        end_(lists.offsets.back()) {}

  HWY_INLINE void cover(std::size_t position) {
    constexpr std::size_t kRowsAhead = 16;
    for (const std::size_t goal = std::min(position + kRowsAhead, end_); next_ < goal; ++next_) {
      prefetch_row(table_, rows_[next_]);
    }
  }

 private:
  RowTable table_;
  const std::uint32_t* rows_;
  std::size_t next_;
  std::size_t end_;
};

template <class Read, bool kWhole>
HWY_INLINE void mean_and_self_columns(const RowTable& table, std::span<const std::uint32_t> rows,
                                      std::uint32_t self, std::size_t column, float* out) {
  const Floats d;
  const std::size_t count = kWhole ? hn::Lanes(d) : table.width - column;
  Vector sum = hn::Zero(d);
  for (const std::uint32_t row : rows) {
    sum = hn::Add(sum, Read::template read<kWhole>(table, row, column, count));
  }
  const float share = 1.0F / static_cast<float>(std::max<std::size_t>(rows.size(), 1));
  hn::StoreN(hn::Mul(sum, hn::Set(d, share)), d, out + column, count);
  hn::StoreN(Read::template read<kWhole>(table, self, column, count), d, out + table.width + column,
             count);
}

template <class Read>
void mean_and_self_with(const RowTable table, RowLists lists, const std::uint32_t* selves,
                        float* out) {
  const std::size_t lanes = hn::Lanes(Floats());
  const std::size_t count = lists.offsets.size() - 1;
  Lookahead lookahead(table, lists);
  for (std::size_t i = 0; i < count; ++i, out += 2 * table.width) {
    lookahead.cover(lists.offsets[i + 1]);
    if (i + 2 < count) prefetch_row(table, selves[i + 2]);
    const std::span rows(lists.rows + lists.offsets[i], lists.rows + lists.offsets[i + 1]);
    std::size_t column = 0;
    for (; column + lanes <= table.width; column += lanes) {
      mean_and_self_columns<Read, true>(table, rows, selves[i], column, out);
    }
    if (column < table.width) {
      mean_and_self_columns<Read, false>(table, rows, selves[i], column, out);
    }
  }
}

template <FeatureType kStored, FeatureType kReadAs>
void mean_and_self_as(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                      float* out) {
  using ReadTable = Reader<kStored, kReadAs>;
  if (table.cache.rows > 0) {
    mean_and_self_with<TwoTiers<Reader<kReadAs, kReadAs>, ReadTable>>(table, lists, selves, out);
  } else {
    mean_and_self_with<OneTier<ReadTable>>(table, lists, selves, out);
  }
}

void mean_and_self_kernel(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                          float* out) {
  using enum FeatureType;
  if (table.stored == kF16) {
    mean_and_self_as<kF16, kF16>(table, lists, selves, out);
  } else if (table.read_as == kF16) {
    mean_and_self_as<kF32, kF16>(table, lists, selves, out);
  } else {
    mean_and_self_as<kF32, kF32>(table, lists, selves, out);
  }
}

void weighted_sums_kernel(const RowTable& table, RowLists lists, const float* weights, float* out) {
  const Floats d;
  const std::size_t width = table.width;
  const auto* const values = reinterpret_cast<const float*>(table.data);
  Lookahead lookahead(table, lists);
  for (std::size_t i = 0; i + 1 < lists.offsets.size(); ++i, out += width) {
    const std::size_t begin = lists.offsets[i];
    const std::size_t end = lists.offsets[i + 1];
    lookahead.cover(end);
    for (std::size_t column = 0; column < width; column += hn::Lanes(d)) {
      Vector sum = hn::Zero(d);
      for (std::size_t e = begin; e < end; ++e) {
        const Vector row = hn::LoadN(d, values + lists.rows[e] * width + column, width - column);
        sum = hn::Add(sum, hn::Mul(row, hn::Set(d, weights[e])));
      }
      hn::StoreN(sum, d, out + column, width - column);
    }
  }
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(mean_and_self_kernel);
HWY_EXPORT(weighted_sums_kernel);

void mean_and_self_rows(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                        float* out) {
  HWY_DYNAMIC_DISPATCH(mean_and_self_kernel)(table, lists, selves, out);
}

void weighted_row_sums(const RowTable& table, RowLists lists, const float* weights, float* out) {
  HWY_DYNAMIC_DISPATCH(weighted_sums_kernel)(table, lists, weights, out);
}

}  // namespace millrace
#endif
