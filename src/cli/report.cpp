#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/proof.hpp"
#include "report/layout.hpp"
#include "report/review.hpp"
#include "report/verify_result.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::cli {
namespace {

namespace fs = std::filesystem;

class Report final : public Command {
 public:
  Syntax syntax() override {
    Syntax syntax{
        .options = {{"-o,--output", &path_, "The page to write"},
                    {"--chip", &options_.chips, "The chips to size it for; by default v5e and v6e"},
                    {"--no-fit", &options_.skips_fit, "Leave out memory and cost"},
                    {"--original", &options_.proof.original,
                     "The script before a port by hand, or a copy of the working directory"}},
        .formats = {"full", "json"},
        .script_line = &options_.proof.script_line,
        .examples =
            "With no script, it runs that of the last `verify` in this folder.\n\n"
            "Examples:\n"
            "  tpuport report train.py --lr 1e-3\n"
            "  tpuport report --no-fit -o port.html"};
    syntax.add(proof_options(options_.proof));
    return syntax;
  }

  ExitCode run(const Console& console) override {
    require_free_path();
    const commands::Review review = commands::review(options_, console.reporter());
    support::write_file(path_, report::review_page(review), review.quoted_files());
    if (console.wants_json()) {
      console.print(report::serialize(report::review_json(review, path_)));
    } else {
      if (review.proof) console.print(report::verify_summary(*review.proof, console.painter()));
      console.print(fmt::format("Wrote {}.\n", support::printable(path_)));
      console.print(
          report::next_command({"python3", "-m", "webbrowser", path_}, console.painter()));
    }
    return review.proof ? exit_code_of(*review.proof) : ExitCode::fine;
  }

 private:
  /// Before the runs, which may take minutes.
  void require_free_path() const {
    const bool is_free =
        !path_.empty() &&
        (!fs::exists(path_) ||
         (fs::is_regular_file(path_) && (fs::is_empty(path_) || report::is_review_page(path_))));
    if (is_free) return;
    throw support::Error(fmt::format("`{}` is not an earlier report, so it is not replaced", path_),
                         "Give --output the name of a new file.");
  }

  commands::ReviewOptions options_;
  std::string path_ = "tpuport-report.html";
};

}  // namespace

std::unique_ptr<Command> make_report() {
  return std::make_unique<Report>();
}

}  // namespace tpuport::cli
