#include "cli/given_options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"

namespace tpuport::cli {
namespace {

using Words = std::vector<std::string>;

/// The arguments that would give an option its present value.
Words spelled(const Option& option) {
  const std::string name(support::split(option.name, ',').back());
  const auto spell = [&]<typename Value>(const Value* target) -> Words {
    if constexpr (std::is_same_v<Value, bool>) {
      return *target ? Words{name} : Words{};
    } else {
      Words values;
      if constexpr (std::is_same_v<Value, Words>) {
        values = *target;
      } else if constexpr (requires { target->has_value(); }) {
        if (*target) values = {fmt::to_string(**target)};
      } else {
        values = {fmt::to_string(*target)};
      }
      if (name.starts_with('-')) {
        for (std::string& value : values) value = fmt::format("{}={}", name, value);
      }
      return values;
    }
  };
  return std::visit(spell, option.target);
}

}  // namespace

GivenOptions::GivenOptions(std::vector<Option> options) : options_(std::move(options)) {
  std::ranges::transform(options_, std::back_inserter(defaults_), spelled);
}

Words GivenOptions::words() const {
  Words words;
  for (std::size_t i = 0; i < options_.size(); ++i) {
    if (const Words given = spelled(options_[i]); given != defaults_[i])
      words.insert(words.end(), given.begin(), given.end());
  }
  return words;
}

}  // namespace tpuport::cli
