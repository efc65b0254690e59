#include "cli/elsewhere.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/cloud.hpp"
#include "commands/elsewhere.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::cli {
namespace {

using Words = std::vector<std::string>;

class Elsewhere final : public Command {
 public:
  Elsewhere(std::string_view name, std::unique_ptr<Command> local)
      : name_(name), local_(std::move(local)) {}

  Syntax syntax() override {
    own_ = local_->syntax();
    defaults_.resize(own_.options.size());
    std::ranges::transform(own_.options, defaults_.begin(), spelled);
    Syntax syntax = own_;
    syntax.options.push_back({"--on", &host_, "Run this on an SSH host, in a copy of the project"});
    std::ranges::copy(cargo_options(cargo_), std::back_inserter(syntax.options));
    return syntax;
  }

  ExitCode run(const Console& console) override {
    if (!host_) {
      if (cargo_.data.empty() && cargo_.allowed.empty()) return local_->run(console);
      throw support::Error("--data and --allow say what --on uploads",
                           "Add --on HOST, or leave them out.");
    }
    const commands::ElsewhereResult result =
        commands::run_elsewhere(*host_, arguments(console), cargo_, observer_for(console, false));
    console.print(console.wants_json() ? result.output : support::printable(result.output, "\n\t"));
    console.progress(
        fmt::format("That ran on {0}; add --on {0} to a command that it suggests.", *host_));
    const bool is_ours = result.exit_code <= std::to_underlying(ExitCode::inconclusive);
    return is_ours ? static_cast<ExitCode>(result.exit_code) : ExitCode::error;
  }

 private:
  [[nodiscard]] Words arguments(const Console& console) const {
    Words words = {std::string(name_), "--output-format=" + console.format()};
    for (std::size_t i = 0; i < own_.options.size(); ++i) {
      if (const Words given = spelled(own_.options[i]); given != defaults_[i])
        words.insert(words.end(), given.begin(), given.end());
    }
    if (own_.script_line == nullptr) return words;
    words.emplace_back("--");
    for (const std::string& word : *own_.script_line) {
      // The project lies elsewhere there.
      const bool is_local =
          word.starts_with('/') && word.ends_with(".py") && support::is_within(word, ".");
      words.push_back(is_local ? support::display_path(word) : word);
    }
    return words;
  }

  std::string_view name_;
  std::unique_ptr<Command> local_;
  Syntax own_;
  std::vector<Words> defaults_;
  std::optional<std::string> host_;
  cloud::CargoOptions cargo_;
};

}  // namespace

Words spelled(const Option& option) {
  const std::string name(support::split(option.name, ',').back());
  const auto spell = [&]<typename Value>(const Value* target) -> Words {
    if constexpr (std::is_same_v<Value, bool>) {
      return *target ? Words{name} : Words{};
    } else {
      Words values;
      if constexpr (std::is_same_v<Value, Words>) {
        values = *target;
      } else if constexpr (std::is_same_v<Value, std::optional<std::string>>) {
        if (*target) values = {**target};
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

std::unique_ptr<Command> with_host_option(std::string_view name, std::unique_ptr<Command> command) {
  return std::make_unique<Elsewhere>(name, std::move(command));
}

}  // namespace tpuport::cli
