#include "services/api/spec_fields.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/field_mask_util.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "base/error.h"

namespace millrace {
namespace {

using Field = google::protobuf::FieldDescriptor;

std::vector<const Field*> fields_set_in(const v1::JobSpec& spec) {
  std::vector<const Field*> fields;
  v1::JobSpec::GetReflection()->ListFields(spec, &fields);
  return fields;
}

void copy_field(std::string_view name, const v1::JobSpec& from, v1::JobSpec& to) {
  google::protobuf::FieldMask mask;
  mask.add_paths(name);
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(from, mask, {}, &to);
}

}  // namespace

using google::protobuf::TextFormat;

const Field& field_of(const Option& option) {
  const Field* const field = v1::JobSpec::descriptor()->FindFieldByName(option.key);
  if (!field) fail(Kind::kFailed, "JobSpec has no field {}: this is a bug", option.key);
  return *field;
}

Words get_words(const v1::JobSpec& spec, const Option& option) {
  const Field* const field = &field_of(option);
  const auto& fields = *v1::JobSpec::GetReflection();
  const bool list = field->is_repeated();
  Words words(list ? fields.FieldSize(spec, field)
                   : static_cast<int>(fields.HasField(spec, field)));
  for (int i = 0; std::string& word : words) {
    if (field->type() == Field::TYPE_STRING) {
      word = list ? fields.GetRepeatedString(spec, field, i++) : fields.GetString(spec, field);
      continue;
    }
    TextFormat::PrintFieldValueToString(spec, field, list ? i++ : -1, &word);
    if (field->enum_type()) word = absl::AsciiStrToLower(word.substr(word.rfind('_') + 1));
  }
  return words;
}

void set_words(v1::JobSpec& spec, const Option& option, const Words& words) {
  const Field* const field = &field_of(option);
  const auto& fields = *v1::JobSpec::GetReflection();
  fields.ClearField(&spec, field);
  for (std::string word : words) {
    if (field->type() == Field::TYPE_STRING) {
      field->is_repeated() ? fields.AddString(&spec, field, word)
                           : fields.SetString(&spec, field, word);
      continue;
    }
    if (field->enum_type())
      word = absl::AsciiStrToUpper(
          fmt::format("{}_{}", option.key, word == "auto" ? "unspecified" : word));
    if (!TextFormat::ParseFieldValueFromString(word, field, &spec))
      fail(Kind::kInvalid, "{} cannot be {}.", option.flag(), word);
  }
}

v1::JobSpec choices_in(const v1::JobSpec& spec) {
  v1::JobSpec choices;
  for (const Field* const field : fields_set_in(spec)) {
    if (std::ranges::count(spec.chosen(), field->name()) > 0)
      copy_field(field->name(), spec, choices);
  }
  return choices;
}

v1::JobSpec with_choices(v1::JobSpec given, const v1::JobSpec& choices) {
  const std::vector<const Field*> taken = fields_set_in(given);
  for (const Field* const field : fields_set_in(choices)) {
    // A number of steps says how many epochs there are.
    if (std::ranges::count(taken, field) > 0 ||
        (field->number() == v1::JobSpec::kEpochsFieldNumber && given.has_max_steps()))
      continue;
    copy_field(field->name(), choices, given);
    given.add_chosen(field->name());
  }
  return given;
}

std::string choices_json(const v1::JobSpec& spec) {
  std::string json;
  if (spec.chosen().empty()) return json;
  const absl::Status status = google::protobuf::util::MessageToJsonString(
      choices_in(spec), &json, {.preserve_proto_field_names = true});
  if (!status.ok()) fail(Kind::kFailed, "cannot write the job's options: {}", status.ToString());
  return json;
}

v1::JobSpec parse_choices(const std::string& json) {
  v1::JobSpec choices;
  if (json.empty()) return choices;
  if (const absl::Status status = google::protobuf::util::JsonStringToMessage(json, &choices);
      !status.ok())
    fail(Kind::kInvalid, "the checkpoint has options that this release cannot read: {}",
         status.ToString());
  return choices;
}

std::string choices_as_flags(const v1::JobSpec& spec) {
  const v1::JobSpec choices = choices_in(spec);
  std::vector<std::string> flags;
  for (const Field* const field : fields_set_in(choices)) {
    const Option* const option = find_option(field->name());
    if (!option) continue;
    const std::string value = fmt::to_string(fmt::join(get_words(choices, *option), ","));
    const std::string flag = option->flag();
    if (value == "true") flags.push_back(flag);
    if (field->type() != Field::TYPE_BOOL)
      flags.push_back(fmt::format("{}{}{}", flag, value.starts_with('-') ? '=' : ' ', value));
  }
  return fmt::to_string(fmt::join(flags, " "));
}

}  // namespace millrace
