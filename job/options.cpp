#include "job/options.h"

#include <fmt/ranges.h>

#include <charconv>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "engine/graph/schema.h"
#include "engine/sampling/methods.h"

namespace millrace {
namespace {

// What the rows of the table refer to.
using Range = Option::Range;
constexpr double kNoLimit = HUGE_VAL;
constexpr double kMaxSteps = 1e12;
constexpr double kLongestPath = PATH_MAX - 1;
constexpr Range kPositive{0, kNoLimit, Range::kAboveLeast};
constexpr Range kBelowOne{0, 1, Range::kBelowMost};
constexpr Option::Condition kNeedsAggregation{
    "--model sage", [](const JobConfig& job) { return job.model->has_aggregation; }};
constexpr Option::Condition kNeedsHeads{"--model gat",
                                        [](const JobConfig& job) { return job.model->has_heads; }};
constexpr Option::Condition kNeedsHiddenLayer{
    "a hidden layer, and so two numbers in --fanout",
    [](const JobConfig& job) { return job.fanout.size() > 1; }};
constexpr Option::Condition kNeedsTwoHiddenLayers{
    "two hidden layers, and so three numbers in --fanout",
    [](const JobConfig& job) { return job.fanout.size() > 2; }};
constexpr Option::Condition kNeedsWalks{
    "--sample-type random_walk", [](const JobConfig& job) { return job.sample_type->walks; }};
constexpr Option::Condition kNeedsLinks{"--task link",
                                        [](const JobConfig& job) { return job.on_links(); }, true};
constexpr Option::Condition kNeedsSoftmax{
    "--loss softmax", [](const JobConfig& job) { return job.loss == LinkLoss::kSoftmax; }, true};
constexpr Option::Condition kNeedsEmbeddings{
    "--node-embeddings", [](const JobConfig& job) { return job.node_embeddings > 0; }, true};
constexpr Option::Condition kNeedsLabels{"labels, and so not with --task link",
                                         [](const JobConfig& job) { return !job.on_links(); }};

/// The values of a type that has names. An enum's are in its order.
template <class T>
std::vector<std::pair<std::string_view, T>> named_values() {
  std::vector<std::pair<std::string_view, T>> all;
  const auto add = [&](const auto& list) {
    for (const auto& each : list) {
      if constexpr (std::is_enum_v<T>) {
        all.emplace_back(each, static_cast<T>(all.size()));
      } else if constexpr (requires { each->name; }) {
        all.emplace_back(each->name, each);
      } else {
        all.emplace_back(each.name, &each);
      }
    }
  };
  if constexpr (std::is_same_v<T, const ModelType*>) add(kModels);
  if constexpr (std::is_same_v<T, const SamplerType*>) add(kSamplerChoices);
  if constexpr (std::is_same_v<T, const Task*>) add(kTaskTypes);
  if constexpr (std::is_same_v<T, const CachePolicy*>) add(kCachePolicies);
  if constexpr (std::is_same_v<T, Reduce>) add(kReduceNames);
  if constexpr (std::is_same_v<T, Metric>) add(kMetricNames);
  if constexpr (std::is_same_v<T, LinkLoss>) add(kLinkLossNames);
  if constexpr (std::is_same_v<T, Embedded>) add(std::array{"all", "featureless"});
  if constexpr (std::is_same_v<T, Defaults>) add(std::array{"auto", "gnnlab"});
  if constexpr (std::is_same_v<T, RateSchedule>) add(std::array{"constant", "cosine", "linear"});
  if constexpr (std::is_same_v<T, DeviceChoice>) add(std::array{"auto", "cpu", "cuda"});
  if constexpr (std::is_same_v<T, FeatureStore>) add(std::array{"auto", "memory", "mapped"});
  if constexpr (std::is_same_v<T, FeatureType>) add(kFeatureTypeNames);
  if constexpr (std::is_same_v<T, Precision>) add(std::array{"f32", "tf32", "bf16"});
  return all;
}

template <class T>
constexpr bool kNamed = std::is_enum_v<T> || std::is_pointer_v<T>;

[[noreturn]] void refuse_name(const Option& option, const std::string& word) {
  Words all = option.names;
  all.insert(all.end(), option.gnnlab_names.begin(), option.gnnlab_names.end());
  fail(Kind::kInvalid, "{} is {}, and this release has {}.{}", option.flag(), excerpt(word),
       fmt::join(all, ", "), word.starts_with("cuda:") ? " --trainer-devices names a GPU." : "");
}

template <class T>
T parse(const Option& option, const std::string& word) {
  if constexpr (kNamed<T>) {
    for (const auto& [name, value] : named_values<T>()) {
      if (name == word) return value;
      if constexpr (requires { value->gnnlab_names; }) {
        if (!word.empty() && std::ranges::count(value->gnnlab_names, word) > 0) return value;
      }
    }
    refuse_name(option, word);
  } else if constexpr (std::is_same_v<T, bool>) {
    return word == "true";
  } else if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(parse<double>(option, word));
  } else if constexpr (std::is_arithmetic_v<T>) {
    T value = 0;
    const char* const last = word.data() + word.size();
    if (const auto [end, error] = std::from_chars(word.data(), last, value);
        error != std::errc() || end != last)
      fail(Kind::kInvalid, "{} is {}, which is no number in its range.", option.flag(), word);
    return value;
  } else if constexpr (std::is_same_v<T, Device>) {
    return parse_device(word, option.flag());
  } else {
    return word;
  }
}

/// Empty for no value.
template <class T>
std::string word_for(const T& value) {
  if constexpr (kNamed<T>) {
    for (const auto& [name, each] : named_values<T>()) {
      if (each == value) return std::string(name);
    }
    return "";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return fmt::to_string(value);
  } else if constexpr (std::is_same_v<T, Device>) {
    return name_of(value);
  } else {
    return value;
  }
}

template <class T>
void describe_type(Option& option) {
  if constexpr (kNamed<T>) {
    option.type = Option::kName;
    for (const auto& [name, value] : named_values<T>()) {
      option.names.emplace_back(name);
      if constexpr (requires { value->gnnlab_names; })
        option.gnnlab_names.insert(option.gnnlab_names.end(), value->gnnlab_names.begin(),
                                   value->gnnlab_names.end());
    }
    std::erase(option.gnnlab_names, "");
  }
  if (std::is_arithmetic_v<T>)
    option.type = std::is_integral_v<T> ? Option::kInteger : Option::kNumber;
  if (std::is_same_v<T, bool>) option.type = Option::kFlag;
  if (std::is_same_v<T, Device>) option.type = Option::kDevice;
}

/// The items of a member, which may be a list or optional.
template <class T>
auto items_of(const T& member) {
  if constexpr (std::is_convertible_v<T, std::string> || !requires { typename T::value_type; }) {
    return std::vector<T>{member};
  } else if constexpr (requires { member.has_value(); }) {
    return member ? std::vector{*member} : std::vector<typename T::value_type>();
  } else {
    return std::vector(member.begin(), member.end());
  }
}

template <class T>
Option with_member(T JobConfig::* member, Option option) {
  using Items = decltype(items_of(std::declval<T>()));
  using Item = Items::value_type;
  describe_type<Item>(option);
  option.is_list = std::is_same_v<T, Items> || std::is_same_v<T, Shares>;
  option.read = [member](const JobConfig& config) {
    Words words;
    for (const auto& item : items_of(config.*member)) words.push_back(word_for<Item>(item));
    std::erase(words, "");
    return words;
  };
  option.write = [member, key = option.key](JobConfig& config, const Words& words) {
    const Option& self = *find_option(key);
    Items items;
    for (const std::string& word : words) items.push_back(parse<Item>(self, word));
    if constexpr (std::is_same_v<T, Items>) {
      config.*member = items;
    } else if constexpr (std::is_same_v<T, Shares>) {
      if (items.size() != 3)
        fail(Kind::kInvalid,
             "{} is {}. Give the shares of training, validation and test, together 1.", self.flag(),
             fmt::join(words, ","));
      std::ranges::copy(items, (config.*member).begin());
    } else {
      config.*member = items.at(0);
    }
  };
  return option;
}

std::vector<Option> make_options() {
  using enum Option::Group;
  using enum Option::Effect;
  std::vector<Option> all;
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define MILLRACE_OPTION(type, name, initial, its_flags, its_group, its_effect, its_help, ...) \
  all.push_back(with_member(&JobConfig::name, {.key = #name,                                  \
                                               .flags = its_flags,                            \
                                               .group = its_group,                            \
                                               .effect = its_effect,                          \
                                               .help = its_help,                              \
                                               __VA_ARGS__}))
  // NOLINTEND(bugprone-macro-parentheses)
#include "job/option_table.h"
  return all;
}

}  // namespace

const std::vector<Option>& options() {
  static const std::vector<Option> all = make_options();
  return all;
}

const Option* find_option(std::string_view key) {
  const auto found = std::ranges::find(options(), key, &Option::key);
  return found == options().end() ? nullptr : &*found;
}

std::string Option::flag() const {
  return flags.empty() ? fmt::format("the {}", key) : std::string(flags.substr(0, flags.find(',')));
}

std::string Option::result_key() const {
  std::string name = flags.empty() ? std::string(key) : flag().substr(2);
  std::ranges::replace(name, '-', '_');
  return name;
}

Words Option::get(const JobConfig& config) const {
  const Words words = read(config);
  return type == kInteger && range.least > 0 && words == Words{fmt::to_string(kUnplaced)} ? Words()
                                                                                          : words;
}

void Option::check(const Words& words) const {
  for (const std::string& word : words) {
    if (type == kName &&
        std::ranges::count(names, word) + std::ranges::count(gnnlab_names, word) == 0)
      refuse_name(*this, word);
    if ((type != kInteger && type != kNumber) || range_text().empty()) continue;
    const auto value = parse<double>(*this, word);
    if (std::isfinite(value) &&
        (range.ends == Range::kAboveLeast ? value > range.least : value >= range.least) &&
        (range.ends == Range::kBelowMost ? value < range.most : value <= range.most))
      continue;
    fail(Kind::kInvalid, "{}{} is {}, and must be {}{}{}.", is_list ? "one of " : "", flag(), word,
         range.most < kNoLimit ? "" : "a finite number that is ", range_text(), range.note);
  }
}

std::string Option::range_text() const {
  if (type == kName) return fmt::to_string(fmt::join(names, ", "));
  if (type == kText || std::isinf(range.least)) return "";
  const std::string least = range.least < 1 ? fmt::to_string(range.least)
                                            : commas(static_cast<std::uint64_t>(range.least));
  if (std::isinf(range.most))
    return (range.ends == Range::kAboveLeast ? "above " : "at least ") + least;
  constexpr std::array kForms{"from {} to {}", "above {} and at most {}",
                              "at least {} and below {}"};
  return fmt::format(fmt::runtime(kForms.at(range.ends)), least,
                     commas(static_cast<std::uint64_t>(range.most)));
}

std::string Option::default_in_words() const {
  if (!default_text.empty() || type == kFlag) return std::string(default_text);
  return fmt::to_string(fmt::join(get({}), ","));
}

}  // namespace millrace
