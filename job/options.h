#pragma once

#include <array>
#include <cmath>
#include <functional>

#include "job/config.h"

namespace millrace {

/// An option's value as text, with a word for each item of a list. It is empty if there is no
/// value.
using Words = std::vector<std::string>;

/// A row of option_table.h.
struct Option {
  enum Group : std::uint8_t {
    kModel,
    kSampling,
    kTask,
    kTraining,
    kResources,
    kCache,
    kRecovery,
    kOutput
  };
  /// The headings in --help and in docs/options.md.
  static constexpr std::array kGroupTitles{"Model",     "Sampling",      "Task",     "Training",
                                           "Resources", "Feature cache", "Recovery", "Output"};
  /// What another value changes.
  enum Effect : std::uint8_t {
    kWeights,   ///< A run cannot be resumed with another value.
    kLength,    ///< Likewise, but only if the learning rate depends on the run's length.
    kRounding,  ///< A run is resumed with a warning.
    kNothing,   ///< The weights after any step are the same.
  };
  enum Type : std::uint8_t { kFlag, kInteger, kNumber, kName, kDevice, kText };

  /// Of a number, or of the bytes in a text.
  struct Range {
    enum Ends : std::uint8_t { kClosed, kAboveLeast, kBelowMost };
    double least = -HUGE_VAL;
    double most = HUGE_VAL;
    Ends ends = kClosed;
    std::string_view note = {};
  };
  /// What the rest of a job must be for the option to have any effect.
  struct Condition {
    std::string_view text = {};
    bool (*holds)(const JobConfig&) = nullptr;
    bool may_be_chosen = false;  ///< The rules for defaults can make it hold.
  };

  std::string_view key;
  std::string_view flags;  ///< Between commas, Millrace's before GNNLab's.
  Group group;
  Effect effect;
  std::string_view help;
  Range range = {};
  std::string_view default_text = {};  ///< For help and the docs, if the value does not say it.
  std::string_view value_name = {};  ///< For help. "SIZE" and "N|auto" also say how a flag is read.
  Condition needs = {};
  bool architecture = false;  ///< It is saved with the model, and --init-from keeps it.
  bool stated = false;        ///< A job's spec and plan show it even if it has its default.
  bool for_predictions = false;
  bool in_results = true;

  // These follow from the member's type.
  Type type = kText;
  bool is_list = false;
  Words names = {};
  Words gnnlab_names = {};
  std::function<Words(const JobConfig&)> read = {};
  /// Refuses words that are not of the type.
  std::function<void(JobConfig&, const Words&)> write = {};

  /// "--batch-size".
  std::string flag() const;
  /// "batch_size", among the options of a result.
  std::string result_key() const;
  /// Whether another value gives another model, beyond rounding.
  bool shapes_model() const { return effect == kWeights || effect == kLength || key == "patience"; }
  /// A number of workers that has been left open has no value.
  Words get(const JobConfig& config) const;
  /// Refuses a number outside the range, and a name that it does not have.
  void check(const Words& words) const;
  bool applies_to(const JobConfig& config) const {
    return needs.holds == nullptr || needs.holds(config);
  }
  /// "from 1 to 64", or the names. Empty if any value will do.
  std::string range_text() const;
  /// Empty if it has none.
  std::string default_in_words() const;
};

const std::vector<Option>& options();

/// Null if there is none with this key.
const Option* find_option(std::string_view key);

}  // namespace millrace
