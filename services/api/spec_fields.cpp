#include "services/api/spec_fields.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <google/protobuf/text_format.h>

#include "base/error.h"

namespace millrace {

using google::protobuf::FieldDescriptor;
using google::protobuf::TextFormat;

const FieldDescriptor& field_of(const Option& option) {
  const FieldDescriptor* const field = v1::JobSpec::descriptor()->FindFieldByName(option.key);
  if (!field) fail(Kind::kFailed, "JobSpec has no field {}: this is a bug", option.key);
  return *field;
}

Words get_words(const v1::JobSpec& spec, const Option& option) {
  const FieldDescriptor* const field = &field_of(option);
  const auto& fields = *v1::JobSpec::GetReflection();
  const bool list = field->is_repeated();
  Words words(list ? fields.FieldSize(spec, field)
                   : static_cast<int>(fields.HasField(spec, field)));
  for (int i = 0; std::string& word : words) {
    if (field->type() == FieldDescriptor::TYPE_STRING) {
      word = list ? fields.GetRepeatedString(spec, field, i++) : fields.GetString(spec, field);
      continue;
    }
    TextFormat::PrintFieldValueToString(spec, field, list ? i++ : -1, &word);
    if (field->enum_type()) word = absl::AsciiStrToLower(word.substr(word.rfind('_') + 1));
  }
  return words;
}

void set_words(v1::JobSpec& spec, const Option& option, const Words& words) {
  const FieldDescriptor* const field = &field_of(option);
  const auto& fields = *v1::JobSpec::GetReflection();
  fields.ClearField(&spec, field);
  for (std::string word : words) {
    if (field->type() == FieldDescriptor::TYPE_STRING) {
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

}  // namespace millrace
