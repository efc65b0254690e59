#include "project/secrets.hpp"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cctype>
#include <mutex>
#include <optional>
#include <utility>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

/// What a value must be like, beyond its form.
enum class Test : std::uint8_t { none, random, password, path_segment };

struct Form {
  std::string_view kind;
  /// Its first group is the secret. See `kParts` for the words in angle brackets.
  std::string_view pattern;
  Test test = Test::none;
  /// Whether the name is so common in records that it counts only among an account's settings.
  bool needs_account = false;
};

/// Notebooks and JSON are screened as they are stored, so a quote may have a backslash before it,
/// and a line may end in `\n`. A part may use those after it.
constexpr auto kParts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"<name>",
     R"((?i:<owner>key|token|secret|<password>|credentials?|[_-]pat|_auth|\bpass|\bwandb)(?:[_-]?\d|[_-](?i:value|str|read|write))?)"},
    {"<owner>",
     R"((?:api|access|secret|auth|license|private|account|client|app|admin|master|signing|encryption|subscription|service|consumer|<service>)[_.-]?)"},
    {"<service>",
     "wandb|comet|neptune|clearml|kaggle|hf|hub|openai|anthropic|claude|gemini|google|gcp|aws|"
     "azure|"
     "cohere|mistral|groq|together|deepseek|roboflow|ncbi|entrez|mp|ngc|pinecone|maps"},
    {"<password>", R"((?i:passw(?:or)?d|passphrase|[_-]pass|[_-]pwd))"},
    // `x = `, `"x": `, `x: str = `, `["x"] = `, `x <- `, and `("x", ` as getenv and setdefault
    // have.
    {"<is>",
     R"((?:<quote>?\]?[ \t]*(?:(?::[ \t]*[\w.\[\]| ]+)?=|:[=-]?|<-|=>)[ \t]*|<quote>(?:,<gap>(?:default ?= ?)?|\)<gap>or )))"},
    // What may precede a value: a wrapped line, YAML's block, a string's prefix and its quotes.
    {"<open>", R"((?:<wrap>?(?:[rbfuRBFU]{0,2}<quote>(?:<quote><quote><gap>)?)?))"},
    {"<string>", R"((?:<wrap>?[rbfuRBFU]{0,2}<quote>(?:<quote><quote><gap>)?))"},
    {"<wrap>", R"((?:(?:\(|\\+|[>|]-?)(?:[ \t]*#[^\n\\]*)?<gap>))"},
    // Between the words of a command, in a shell or in a list.
    {"<space>", R"((?:[ \t]+(?:\\+<gap>)?|<quote>,<gap><quote>))"},
    {"<folders>", R"(https?://[^\s/"']+/(?:[\w.+-]+/)*?)"},
    {"<gap>", R"((?:\s|\\n(?:",\s*")?)*)"},
    {"<value>", R"(([\w+/=!@#%^&*~-][\w+/=!@#%^&*~.:-]{15,})<end>)"},
    {"<end>", R"((?:<quote>|[\s;,}<`]|\\[nr]|$))"},
    {"<start>", R"((?:^|[^\w+/-]|\\n|:-))"},
    {"<quote>", R"((?:\\*["']))"},
    // Between two parts of a whole pattern: the first pass looks only for the second.
    {"<sign>", ""},
});

constexpr std::string_view kAny = "a key, token or password";

constexpr auto kForms = std::to_array<Form>({
    {"a private key",
     R"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr]|["',]|[\w-]+: [^\n\\]*)*([A-Za-z0-9+/]{16}(?:[A-Za-z0-9+/=]|\\+[nr]|\r?\n[A-Za-z0-9+/]{16})*))"},
    {"a private key", R"((AGE-SECRET-KEY-1[A-Z0-9]{50,}))"},
    {"a private key", R"(Private-Lines: \d+\s+([A-Za-z0-9+/]{16,}))"},
    {"a Hugging Face token", R"((?:\b|\\n)((?:hf|api_org)_[A-Za-z0-9]{30,}))"},
    {"a GitHub token", R"((?:\b|\\n)(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}))"},
    {"a GitLab token", R"((?:\b|\\n)(gl(?:pat|ptt|dt|rt)-[\w-]{20,}))"},
    {"an OpenAI or Anthropic key",
     R"(<start>(sk-(?:(?:proj|ant|svcacct|admin|or|lf)-[\w-]{20,}|[A-Za-z0-9]{32,})))"},
    {"an AWS access key", R"(<start>(A[KS]IA[A-Z0-9]{16})(?:$|[^\w+/]))"},
    {"a Google API key", R"(<start>(AIza[\w-]{35}))"},
    {"a Google OAuth credential", R"(<start>(ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}|1//0[\w-]{40,}))"},
    {"a Slack credential", R"(\b(xox[abeprs]-[\w-]{20,}|hooks\.slack\.com/\w+/[\w/]{30,}))"},
    {"a Stripe key", R"(\b([sr]k_(?:live|test)_\w{20,}))"},
    {"a PyPI token", R"(\b(pypi-AgE[\w-]{40,}))"},
    {"a Weights & Biases key", R"(\bwandb_v1_(\w{40,}))"},
    {"a signed web token", R"(<start>(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}))"},
    {"a chat bot's credential",
     R"((?:discord(?:app)?\.com/api/webhooks/\d+/|(?:\b|bot)\d{8,10}:)([\w-]{35,}))", Test::random},
    {"a service's token",
     R"(<start>((?:gsk_|r8_|xai-|pplx-|nvapi-|tvly-|lsv2_[ps][tk]_|pcsk_|KGAT_|npm_|dckr_pat_|do[opr]_v1_|dapi|SG\.|shp(?:at|ss|ca|pa)_|hv[sb]\.|glc_|glsa_|lin_api_|pul-|PMAK-|dp\.pt\.|tskey-|rpa_)[A-Za-z0-9][\w.=-]{25,}))",
     Test::random},
    {"a password in a URL", R"(\w://[^\s/:@"']*:([^\s/@"']{4,})@[\w\[])"},
    {"a token in a URL", R"(https?://([\w-]{20,})(?::[^\s/@"']*)?@\w)", Test::random},
    {"a token in a URL",
     R"((?i)[?&;](?:sig|x-(?:amz|goog)-signature|key|api_?key|(?:access_|private_)?token)=([\w%+/=.-]{16,}))",
     Test::random},
    // Some package indexes take the token as a part of the path.
    {"a token in a URL", R"((?:://dl\.cloudsmith\.io|conda[\w.]*/t)/([\w-]{12,})/)"},
    {"a token in a URL",
     R"((?:(?i:index(?:[_-]url)?|find[_-]links)\W{1,8}<folders>|\.fury\.io/)([\w-]{16,})/)",
     Test::path_segment},
    {"a token in a URL", R"(<folders>([\w-]{16,})(?:/[\w.+-]+)*<sign>/simple\b)",
     Test::path_segment},
    {"a password", R"(\b(?:machine\s+\S+|default)\s+(?:login\s+\S+\s+)password\s+([^\s"'\\]{4,}))"},
    {kAny, R"((?:<name>|[A-Z0-9]_KEY)<is><open><value>)", Test::random},
    {kAny, R"((?m)(?:(?:\bKEY|(?:^|[\s(",.])key) ?= ?|^[ \t]*key:[ \t]+)<open><value>)",
     Test::random},
    {kAny, R"(<quote>key<is><string><value>)", Test::random, true},
    // A variable as Kubernetes lists it, and with a default as OmegaConf reads it.
    {kAny, R"((?:<name>|_KEY)<quote>?,?<gap><quote>?(?i:value)<is><open><value>)", Test::random},
    {kAny, R"((?:env:\w*(?:<name>|_KEY)|<name><is><quote>?\$\{[\w.:]+), ?<open><value>)",
     Test::random},
    {kAny, R"(<quote>auth<quote>: ?<quote><value>)", Test::random},
    // The default of an option, as argparse, click and absl declare it.
    {kAny, R"((?:<name>|--key)<quote>,(?:[^()]|\([^()]*\))*?<sign>default ?= ?<string><value>)",
     Test::random},
    {kAny, R"(<name>(?::[\w.\[\]| ]+)? ?= ?[\w.]+\(<gap>(?:default ?= ?)?<string><value>)",
     Test::random},
    // On a command line, in a Dockerfile's ENV, after %env, and in a file of settings.
    {kAny, R"((?:<name>|\B--key|\b(?:Bearer|Basic))(?:<space>|>)<quote>?<value>)", Test::random},
    {kAny,
     R"((?:\b|_)(?:login|authenticate|set_(?:api_)?key|auth_token|save_token|MPRester|Roboflow|Experiment)\(<gap><string><value>)",
     Test::random},
    {kAny,
     R"(\blogin(?:<space>-[\w=:/.-]+(?:<space>\S+)??)*<space><quote>?(\w[\w+/=.-]{15,})<end>)",
     Test::random},
    // People choose passwords that are short, and do not look random.
    {"a password", R"(<password><is><string>([^\s"'\\]{6,})<quote>)", Test::password},
    {"a password",
     R"((?m)(?:(?:PASSWORD|PASSWD|_PASS)=|--password[= ]|sshpass -p ?|^[ \t]*\w*password: )<quote>?([\w!@#%^&*+-]{6,})<end>)",
     Test::password},
});

std::string expanded(std::string_view pattern) {
  std::string text(pattern);
  for (const auto& [name, part] : kParts) text = support::replace_all(text, name, part);
  return text;
}

/// Matches every text that `pattern` does, and a few more. Without the long list of a key's owners,
/// and without parts that stay open for a long way, the automaton for all forms is far smaller.
std::string loosened(std::string_view pattern) {
  if (const std::size_t sign = pattern.find("<sign>"); sign != std::string_view::npos)
    pattern.remove_prefix(sign);
  std::string text(pattern);
  for (const auto& [name, part] : kParts)
    text = support::replace_all(text, name, name == "<owner>" ? R"([\w.-]*)" : part);
  return text;
}

bool is_placeholder(std::string_view value) {
  const std::string lower = support::to_lower(value);
  for (const std::string_view word : {"xxxx", "****", "your", "example", "changeme", "placeholder",
                                      "dummy", "...", "abcdefgh", "12345678"}) {
    if (lower.contains(word)) return true;
  }
  return value.find_first_of("${<") != std::string_view::npos ||
         support::is_one_of(lower, {"pass", "passwd", "password", "secret", "token"});
}

enum class Sort : std::uint8_t { lower, upper, digit, other };

Sort sort_of(unsigned char character) {
  if (std::isdigit(character) != 0) return Sort::digit;
  if (std::isupper(character) != 0) return Sort::upper;
  return std::islower(character) != 0 ? Sort::lower : Sort::other;
}

/// Short pieces in lower case, such as resnet50_a1h2_in1k.
bool is_compound_name(std::string_view value) {
  static const RE2 piece_list(
      R"((?:[a-z]*\d*[a-z]*\d*|[a-z\d]{1,11})(?:[_./-](?:[a-z]*\d*[a-z]*\d*|[a-z\d]{1,11})){2,})");
  static const RE2 word("[g-z][a-z]{2}");
  const re2::StringPiece text(value.data(), value.size());
  return RE2::FullMatch(text, piece_list) && RE2::PartialMatch(text, word);
}

/// Names, paths and versions are made of words and short pieces. Random text has a long piece that
/// keeps changing between letters and digits, or has more capitals or fewer vowels than a name in
/// camel case.
bool looks_random(std::string_view value) {
  static const RE2 hexadecimal(
      R"([[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d*[a-f][\da-f]*)");
  static const RE2 file_name(R"(\.[a-z]{2,5}$)");
  const re2::StringPiece text(value.data(), value.size());
  std::bitset<256> seen;
  std::array<std::size_t, 4> counts{};
  std::size_t digit_changes = 0;
  std::size_t changes = 0;
  std::size_t piece = 0;
  std::size_t longest = 0;
  Sort last = Sort::other;
  for (const char character : value) {
    const Sort sort = sort_of(character);
    seen.set(static_cast<unsigned char>(character));
    ++counts.at(std::to_underlying(sort));
    piece = sort == Sort::other ? 0 : piece + 1;
    longest = std::max(longest, piece);
    if (piece > 1 && sort != last) {
      ++changes;
      if (sort == Sort::digit || last == Sort::digit) ++digit_changes;
    }
    last = sort;
  }
  if (seen.count() < 9 || longest < 8 || RE2::PartialMatch(text, file_name) ||
      is_compound_name(value))
    return false;
  const auto [lower, upper, digits, others] = counts;
  const bool mixes_cases =
      longest >= 20 && changes * 3 >= value.size() && (upper + digits) * 10 >= value.size() * 3;
  const bool mixes_digits = digit_changes >= 3 && changes * 6 >= value.size();
  const auto vowels = static_cast<std::size_t>(std::ranges::count_if(
      value, [](char c) { return std::string_view("aeiouAEIOU").contains(c); }));
  const bool is_unreadable = others == 0 && longest >= 20 && std::min(lower, upper) >= 3 &&
                             (vowels * 4 <= lower + upper || upper >= lower);
  return is_unreadable || ((mixes_cases || mixes_digits) && others * 5 <= value.size()) ||
         (value.size() >= 32 && RE2::FullMatch(text, hexadecimal));
}

/// Not a word or a name, such as a field's or a variable's.
bool looks_chosen(std::string_view value) {
  static const RE2 word_or_path(R"((?i)[a-z_.:-]*|[~./%].*|.*(?:passw|test).*)");
  return !RE2::FullMatch({value.data(), value.size()}, word_or_path);
}

/// Commits and IDs also stand in the paths of public indexes. Tokens there mix the cases.
bool is_token_in_path(std::string_view value) {
  static const RE2 capitals("[A-Z].*[A-Z].*[A-Z]");
  static const RE2 words(R"((?:[A-Z]*[a-z]{3,}\d*|[A-Z]+\d*[_-]|[_-])+[A-Z]*\d*|[^a-z]*)");
  const re2::StringPiece text(value.data(), value.size());
  return RE2::PartialMatch(text, capitals) && !RE2::FullMatch(text, words);
}

bool passes(Test test, std::string_view value) {
  if (is_placeholder(value)) return false;
  if (test == Test::password) return looks_chosen(value);
  if (test == Test::path_segment) return is_token_in_path(value);
  return test == Test::none || looks_random(value);
}

/// Whether a field close by names a service or a user.
bool is_in_account(std::string_view text, std::size_t offset) {
  constexpr std::size_t kReach = 300;
  static const RE2 field(
      expanded(
          R"((?i)\b(?:(?:<service>|api|auth|credentials?)(?:_[a-z]+)?|user_?name|login|account|host|server|endpoint)<quote>?(?:[ \t]*[:=]|\]))"),
      RE2::Latin1);
  const std::string_view around = text.substr(offset - std::min(offset, kReach), 2 * kReach);
  return RE2::PartialMatch({around.data(), around.size()}, field);
}

/// `pass`, `token` and `key` have other meanings: a pass over data, and the ID of a record. `name`
/// runs from the start of the name to the value.
bool has_other_meaning(const Form& form, std::string_view text, std::string_view name,
                       std::string_view value) {
  static const RE2 pass(
      R"((?i)^(?:\w*_)?(?:(?:for|back)ward|[fb]wd|first|second|third|last|final|next|single|multi|one|two|low|high|band|all|train|eval|render|compiler?|graph|encoder|decoder)_pass\b)");
  static const RE2 id("[0-9a-f]{32}");
  static const RE2 of_data(
      R"((?i)^(?:\w*_)?(?:sample|sample_data|scene|frame|annotation|ann|instance|category|pose|lidar|cache)_(?:token|key)\b)");
  static const RE2 token_field(R"(^\w*token": ?"$)");
  static const RE2 of_account(
      expanded("(?:^|_)(?:<service>|api|auth|access|refresh|session|bot)_"));
  static const RE2 records(R"(^\s*(?:\[\s*\{|\{[^\n]*\}\r?\n\{))");
  const re2::StringPiece lead(name.data(), name.size());
  if (form.test == Test::password) return RE2::PartialMatch(lead, pass);
  if (form.kind != kAny || !RE2::FullMatch({value.data(), value.size()}, id) ||
      RE2::PartialMatch(lead, of_account))
    return false;
  if (RE2::PartialMatch(lead, of_data)) return true;
  const std::string_view head = text.substr(0, 4096);
  return RE2::PartialMatch(lead, token_field) &&
         RE2::PartialMatch({head.data(), head.size()}, records) &&
         !is_in_account(text, static_cast<std::size_t>(value.data() - text.data()));
}

/// Compiled when it is first needed: most forms occur nowhere in a project.
const RE2& expression_of(std::size_t index) {
  static std::array<std::once_flag, kForms.size()> flags;
  static std::array<std::optional<RE2>, kForms.size()> compiled;
  std::call_once(flags.at(index), [index] {
    compiled.at(index).emplace(expanded(kForms.at(index).pattern), RE2::Latin1);
  });
  return compiled.at(index).value();
}

/// The forms that may occur, in the table's order, from one pass over the text.
std::vector<int> forms_in(std::string_view text) {
  // RE2 builds the automaton as it goes, which costs more than threads lose by sharing it.
  static const RE2::Set all = [] {
    RE2::Options options(RE2::Latin1);
    options.set_max_mem(std::int64_t{64} * 1024 * 1024);
    RE2::Set set(options, RE2::UNANCHORED);
    for (const Form& form : kForms) set.Add(loosened(form.pattern), nullptr);
    set.Compile();
    return set;
  }();
  std::vector<int> forms;
  all.Match({text.data(), text.size()}, &forms);
  std::ranges::sort(forms);
  return forms;
}

void find_form(std::size_t index, std::string_view text, std::vector<Secret>& secrets) {
  const Form& form = kForms[index];
  const re2::StringPiece whole(text.data(), text.size());
  std::array<re2::StringPiece, 2> match;
  for (std::size_t at = 0;
       expression_of(index).Match(whole, at, text.size(), RE2::UNANCHORED, match.data(), 2);) {
    const std::string_view value(match[1].data(), match[1].size());
    const auto offset = static_cast<std::size_t>(value.data() - text.data());
    auto start = static_cast<std::size_t>(match[0].data() - text.data());
    while (start > at && (sort_of(text[start - 1]) != Sort::other || text[start - 1] == '_'))
      --start;
    if (passes(form.test, value) && (!form.needs_account || is_in_account(text, offset)) &&
        !has_other_meaning(form, text, text.substr(start, offset - start), value))
      secrets.push_back({form.kind, offset, value.size()});
    at = offset + value.size();
  }
}

}  // namespace

std::vector<Secret> find_secrets(std::string_view text) {
  std::vector<Secret> found;
  for (const int form : forms_in(text)) find_form(static_cast<std::size_t>(form), text, found);
  // Of two forms that match one value, the earlier in the table names it better.
  std::ranges::stable_sort(found, {}, &Secret::offset);
  std::vector<Secret> secrets;
  for (const Secret& secret : found) {
    if (secrets.empty() || secret.offset >= secrets.back().offset + secrets.back().length) {
      secrets.push_back(secret);
    } else {
      Secret& last = secrets.back();
      last.length = std::max(last.length, secret.offset + secret.length - last.offset);
    }
  }
  return secrets;
}

bool is_bare_key(std::string_view text) {
  static const RE2 word(R"([\w+/=.:-]{16,})");
  text = support::trim(text);
  return RE2::FullMatch({text.data(), text.size()}, word) && passes(Test::random, text);
}

std::string mask_secrets(std::string_view text) {
  std::string masked(text);
  for (const Secret& secret : find_secrets(text)) {
    for (std::size_t at = secret.offset; at < secret.offset + secret.length; ++at) {
      if (masked[at] != '\n' && masked[at] != '\r') masked[at] = '*';
    }
  }
  return masked;
}

}  // namespace tpuport::project
