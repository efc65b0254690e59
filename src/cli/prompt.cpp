#include "commands/prompt.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/given_options.hpp"
#include "cli/proof.hpp"
#include "report/layout.hpp"
#include "report/prompt.hpp"

namespace tpuport::cli {
namespace {

using Words = std::vector<std::string>;

class Prompt final : public Command {
 public:
  Syntax syntax() override {
    Syntax syntax{
        .options =
            {
                {"paths", &paths_, "Files or folders; by default, this folder"},
                {"--select", &request_.selectors.select, "Only these rules, by code or prefix"},
                {"--ignore", &request_.selectors.ignore, "Not these rules"},
                {"--verify", &verifies_,
                 "Also verify the script line that follows, and add what its run shows"},
            },
        .formats = {"markdown", "json"},
        .script_line = &proof_.script_line,
        .script_flag = "--verify",
        .examples =
            "Examples:\n  tpuport prompt > task.md\n  tpuport prompt --verify train.py --lr 1e-3"};
    syntax.add(proof_options(proof_));
    return syntax;
  }

  ExitCode run(const Console& console) override {
    request_.paths.assign(paths_.begin(), paths_.end());
    const commands::Assignment assignment =
        commands::make_assignment(request_, verifies_ ? std::optional(proof_) : std::nullopt,
                                  proof_words(), console.reporter());
    if (console.wants_json()) {
      console.print(report::serialize(report::prompt_json(assignment)));
    } else {
      console.print(report::prompt_text(assignment));
      // Not on standard output, which may be going to an agent.
      const Words& next = assignment.safe_fixes > 0 ? assignment.port : assignment.verify;
      std::fputs(report::next_command(next, support::Painter()).c_str(), stderr);
    }
    return ExitCode::fine;
  }

 private:
  [[nodiscard]] Words proof_words() const {
    Words words = given_for_proof_.words();
    words.insert(words.begin(), {"tpuport", "verify"});
    words.insert(words.end(), proof_.script_line.begin(), proof_.script_line.end());
    return words;
  }

  commands::AuditRequest request_;
  Words paths_;
  commands::VerifyOptions proof_;
  GivenOptions given_for_proof_{proof_options(proof_)};
  bool verifies_ = false;
};

}  // namespace

std::unique_ptr<Command> make_prompt() {
  return std::make_unique<Prompt>();
}

}  // namespace tpuport::cli
