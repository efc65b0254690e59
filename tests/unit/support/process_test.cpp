#include "support/process.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::support {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Command shell(const std::string& script) {
  return {.arguments = {"sh", "-c", script}};
}

bool is_alive(const std::string& process) {
  return kill(std::stoi(process), 0) == 0;
}

TEST(Process, CapturesBothStreamsAndTheExitCode) {
  const Outcome outcome = run(shell("echo out; echo err >&2; exit 3"));
  EXPECT_EQ(outcome.output, "out\n");
  EXPECT_EQ(outcome.errors, "err\n");
  EXPECT_EQ(outcome.exit_code, 3);
}

TEST(Process, GivesAProgramItsGraceToCleanUp) {
  std::vector<std::string> lines;
  Command command =
      shell("trap 'sleep 1.2; printf clean >&2; exit' TERM; echo up >&2; while :; do :; done");
  command.on_error_line = [&](std::string_view line) { lines.emplace_back(line); };
  command.keep_running = [&] { return lines.empty(); };
  command.grace = 10min;
  run(command);
  EXPECT_THAT(lines, ElementsAre("up", "clean"));
}

TEST(Process, StreamsMoreInputAndOutputThanAPipeHolds) {
  const std::string piece(300'000, 'x');
  int pieces = 5;
  std::size_t received = 0;
  const Outcome outcome = run({.arguments = {"cat"},
                               .input = [&] { return pieces-- > 0 ? piece : ""; },
                               .on_bytes = [&](std::string_view got) { received += got.size(); }});
  EXPECT_EQ(received, 5 * piece.size());
  EXPECT_EQ(outcome.output, "");
}

TEST(Process, SurvivesAProgramThatLeavesItsInput) {
  Command command = shell("head -c 3");
  command.input = [] { return "endless"; };
  EXPECT_EQ(run(command).output, "end");
}

TEST(Process, ReportsASignal) {
  const Outcome outcome = run(shell("kill -ABRT $$"));
  EXPECT_EQ(outcome.signal, SIGABRT);
  EXPECT_EQ(outcome.exit_code, 128 + SIGABRT);
}

TEST(Process, SetsEnvironmentAndDirectory) {
  const TemporaryDirectory folder;
  Command command = shell("echo $GREETING ${HOME-unset} $(pwd -P)");
  command.environment = {{"GREETING", "a b"}, {"HOME", std::nullopt}};
  command.directory = folder.path();
  EXPECT_EQ(run(command).output, "a b unset " + folder.path().string() + "\n");
}

TEST(Process, PassesLinesOnAndCopiesThemToAFile) {
  const TemporaryDirectory folder;
  std::vector<std::string> lines;
  Command command = shell("echo a; echo b >&2; printf c");
  command.merge_errors = true;
  command.output_file = folder.path() / "log";
  command.on_line = [&](std::string_view line) { lines.emplace_back(line); };
  run(command);
  EXPECT_THAT(lines, ElementsAre("a", "b", "c"));
  EXPECT_EQ(read_file(command.output_file), "a\nb\nc");
}

TEST(Process, KeepsOutputLargerThanAPipe) {
  EXPECT_EQ(run(shell("head -c 3000000 /dev/zero")).output.size(), 3000000);
}

TEST(Process, TimeLimitEndsAProgramThatIgnoresTheRequest) {
  Command command = shell("trap '' TERM; sleep 600");
  command.time_limit = 200ms;
  const Outcome outcome = run(command);
  EXPECT_TRUE(outcome.timed_out);
  EXPECT_FALSE(outcome.succeeded());
}

TEST(Process, EndsADescendantInASessionOfItsOwn) {
  const Outcome outcome = run(shell("(setsid sh -c 'echo $$; exec sleep 600' &) | head -n 1"));
  EXPECT_FALSE(is_alive(outcome.output));
}

TEST(Process, StopsWhenNoLongerWanted) {
  std::string process;
  Command command = shell("echo $$; exec sleep 600");
  command.on_line = [&](std::string_view line) { process = line; };
  command.keep_running = [&] { return process.empty(); };
  EXPECT_FALSE(run(command).timed_out);
  EXPECT_FALSE(is_alive(process));
}

TEST(Process, RunsSeveralAtOnce) {
  const TemporaryDirectory folder;
  std::vector commands = {shell("touch a; until [ -e b ]; do sleep 0.01; done; echo 1"),
                          shell("touch b; until [ -e a ]; do sleep 0.01; done; echo 2")};
  for (Command& command : commands) command.directory = folder.path();
  const auto outcomes = run_together(commands);
  EXPECT_EQ(outcomes[0].output + outcomes[1].output, "1\n2\n");
}

TEST(Process, NamesAProgramThatCannotStart) {
  EXPECT_THROW(run({.arguments = {"no-such-program"}}), Error);
  EXPECT_THROW(run({.arguments = {"true"}, .directory = "/no/such/folder"}), Error);
}

TEST(ProcessDeathTest, ASignalEndsTheProgramAndRemovesTemporaryFolders) {
  const TemporaryDirectory notes;
  const auto interrupted_run = [&] {
    const TemporaryDirectory scratch;
    Command command = shell("echo $$; exec sleep 600");
    command.on_line = [&](std::string_view line) {
      write_file(notes.path() / "process", line);
      write_file(notes.path() / "scratch", scratch.path().string());
      std::raise(SIGTERM);
    };
    run(command);
  };
  EXPECT_EXIT(
      try { interrupted_run(); } catch (const Error&) { _exit(is_interrupted() ? 7 : 0); },
      testing::ExitedWithCode(7), "");
  EXPECT_FALSE(is_alive(read_file(notes.path() / "process")));
  EXPECT_FALSE(std::filesystem::exists(read_file(notes.path() / "scratch")));
}

}  // namespace
}  // namespace tpuport::support
