#include "importers/tables/parquet_cells.h"

#include <arrow/array.h>
#include <arrow/util/float16.h>
#include <fmt/ranges.h>

#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

using arrow::Type;

template <class T, class As = std::int64_t>
Cell value(const arrow::Array& array, std::int64_t row) {
  return static_cast<As>(array.data()->GetValues<T>(1)[row]);
}

template <class T>
std::int64_t ticks(const arrow::Array& array, std::int64_t row) {
  return array.data()->GetValues<T>(1)[row];
}

template <class Temporal>
std::int64_t ticks_a_second(const arrow::Array& array) {
  constexpr std::array<std::int64_t, 4> kByUnit{1, 1000, 1'000'000, 1'000'000'000};
  return kByUnit.at(static_cast<const Temporal&>(*array.type()).unit());
}

template <class T, class Temporal>
Cell seconds(const arrow::Array& array, std::int64_t row) {
  return static_cast<double>(ticks<T>(array, row)) /
         static_cast<double>(ticks_a_second<Temporal>(array));
}

/// "7" for "7.00", which as an id is no name.
std::string without_zero_fraction(std::string decimal) {
  if (const std::size_t last = decimal.find_last_not_of('0');
      last != std::string::npos && decimal[last] == '.')
    decimal.resize(last);
  return decimal.starts_with("0E") ? "0" : decimal;
}

}  // namespace

bool ArrowCells::is_scalar(const arrow::DataType& type) {
  const Type::type id = type.id() == Type::DICTIONARY
                            ? static_cast<const arrow::DictionaryType&>(type).value_type()->id()
                            : type.id();
  return arrow::is_integer(id) || arrow::is_floating(id) || arrow::is_base_binary_like(id) ||
         id == Type::STRING_VIEW || id == Type::BOOL || arrow::is_decimal(id) || id == Type::NA ||
         arrow::is_temporal(id) || id == Type::DURATION;
}

bool ArrowCells::is_list(const arrow::DataType& type) {
  return (type.id() == Type::LIST || type.id() == Type::LARGE_LIST ||
          type.id() == Type::FIXED_SIZE_LIST) &&
         is_scalar(*type.field(0)->type());
}

ArrowCells::Slice ArrowCells::slice(const arrow::Array& lists, std::int64_t row) {
  const auto of = [&](const auto& typed) -> Slice {
    return {typed.values().get(), typed.value_offset(row), typed.value_length(row)};
  };
  if (lists.type_id() == Type::LIST) return of(static_cast<const arrow::ListArray&>(lists));
  if (lists.type_id() == Type::LARGE_LIST)
    return of(static_cast<const arrow::LargeListArray&>(lists));
  return of(static_cast<const arrow::FixedSizeListArray&>(lists));
}

Cell ArrowCells::exact(const arrow::Array& array, std::int64_t row) {
  if (array.type_id() != Type::DICTIONARY || array.IsNull(row)) return plain(array, row);
  const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
  return plain(*coded.dictionary(), coded.GetValueIndex(row));
}

Cell ArrowCells::at(const arrow::Array& array, std::int64_t row) {
  const Cell cell = exact(array, row);
  const auto* text = std::get_if<std::string_view>(&cell);
  return text ? text_cell(*text) : cell;
}

std::optional<Cell> ArrowCells::list_as_text(const arrow::Array& lists, std::int64_t row) {
  if (lists.IsNull(row)) return Cell();
  const Slice list = slice(lists, row);
  std::vector<std::string> items;
  for (std::int64_t i = 0; i < list.length; ++i) {
    const Cell item = at(*list.values, list.first + i);
    const std::string text = to_text(item);
    const char quote = text.find('\'') == std::string::npos ? '\'' : '"';
    if (text.find(quote) != std::string::npos) return std::nullopt;
    if (std::holds_alternative<std::string_view>(item)) {
      items.push_back(quote + text + quote);
    } else {
      items.push_back(text.empty() ? "None" : text);
    }
  }
  return keep(fmt::format("[{}]", fmt::join(items, ", ")));
}

void ArrowCells::add_scalars(const arrow::Array& array, Column& out) {
  const auto copy = [&]<class T>(const T* values) {
    out.integers.assign(values, values + array.length());
  };
  if (array.null_count() == 0 && array.type_id() == Type::INT64) {
    copy(array.data()->GetValues<std::int64_t>(1));
  } else if (array.null_count() == 0 && array.type_id() == Type::INT32) {
    copy(array.data()->GetValues<std::int32_t>(1));
  } else {
    for (std::int64_t row = 0; row < array.length(); ++row) out.add(exact(array, row));
  }
}

Cell ArrowCells::plain(const arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return {};
  switch (array.type_id()) {
    case Type::BOOL:
      return std::int64_t{static_cast<const arrow::BooleanArray&>(array).Value(row) ? 1 : 0};
    case Type::INT8:
      return value<std::int8_t>(array, row);
    case Type::INT16:
      return value<std::int16_t>(array, row);
    case Type::INT32:
      return value<std::int32_t>(array, row);
    case Type::INT64:
      return value<std::int64_t>(array, row);
    case Type::UINT8:
      return value<std::uint8_t>(array, row);
    case Type::UINT16:
      return value<std::uint16_t>(array, row);
    case Type::UINT32:
      return value<std::uint32_t>(array, row);
    case Type::UINT64:
      return value<std::uint64_t, std::uint64_t>(array, row);
    case Type::HALF_FLOAT:
      return arrow::util::Float16::FromBits(array.data()->GetValues<std::uint16_t>(1)[row])
          .ToFloat();
    case Type::FLOAT:
      return value<float, float>(array, row);
    case Type::DOUBLE:
      return value<double, double>(array, row);
    case Type::DECIMAL32:
      return keep(
          without_zero_fraction(static_cast<const arrow::Decimal32Array&>(array).FormatValue(row)));
    case Type::DECIMAL64:
      return keep(
          without_zero_fraction(static_cast<const arrow::Decimal64Array&>(array).FormatValue(row)));
    case Type::DECIMAL128:
      return keep(without_zero_fraction(
          static_cast<const arrow::Decimal128Array&>(array).FormatValue(row)));
    case Type::DECIMAL256:
      return keep(without_zero_fraction(
          static_cast<const arrow::Decimal256Array&>(array).FormatValue(row)));
    case Type::DATE32:
      return keep(iso_timestamp(ticks<std::int32_t>(array, row) * 86'400, 1));
    case Type::DATE64:
      return keep(iso_timestamp(ticks<std::int64_t>(array, row), 1000));
    case Type::TIMESTAMP:
      return keep(iso_timestamp(ticks<std::int64_t>(array, row),
                                ticks_a_second<arrow::TimestampType>(array)));
    case Type::TIME32:
      return seconds<std::int32_t, arrow::TimeType>(array, row);
    case Type::TIME64:
      return seconds<std::int64_t, arrow::TimeType>(array, row);
    case Type::DURATION:
      return seconds<std::int64_t, arrow::DurationType>(array, row);
    case Type::STRING:
    case Type::BINARY:
      return static_cast<const arrow::BinaryArray&>(array).GetView(row);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return static_cast<const arrow::LargeBinaryArray&>(array).GetView(row);
    case Type::STRING_VIEW:
      return static_cast<const arrow::BinaryViewArray&>(array).GetView(row);
    default:
      return {};
  }
}

}  // namespace millrace::importers
