#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/cloud.hpp"
#include "cli/commands.hpp"
#include "report/run.hpp"

namespace tpuport::cli {
namespace {

class Extend final : public Command {
 public:
  Syntax syntax() override {
    return {.options = {run_name_option(name_),
                        {"--hours", &hours_, "How much machine time to add"},
                        {"-y,--yes", &yes_, "Do not ask"}},
            .formats = {"full", "json"},
            .examples = "Examples:\n  tpuport extend --hours 6"};
  }

  ExitCode run(const Console& console) override {
    const commands::Extension extension = commands::plan_extension(name_, hours_);
    if (!yes_) {
      confirm(fmt::format(
          "Give {} {} more{}?", extension.record.name, report::duration_text(extension.more),
          extension.most_cost ? fmt::format(", for at most ${:.2f}", *extension.most_cost) : ""));
    }
    const commands::RunResult result = commands::extend_run(extension);
    console.print(console.wants_json() ? report::serialize(report::run_json("extend", result))
                                       : report::extension_text(result, console.painter()));
    return ExitCode::fine;
  }

 private:
  std::optional<std::string> name_;
  double hours_ = 2;
  bool yes_ = false;
};

}  // namespace

std::unique_ptr<Command> make_extend() {
  return std::make_unique<Extend>();
}

}  // namespace tpuport::cli
