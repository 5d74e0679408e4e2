// The C interface of offsight. Link with -loffsight_c. Generated from capi/src by cbindgen.
//
// - A function that fails returns NULL or false. If its `error` is not NULL, *error gets a diagnostic to free, or NULL
//   on success.
// - A handle that is returned without `const` is the caller's, and has a `_free` function, which accepts NULL.
//   A `const` result belongs to the handle that it came from.
// - Every pointer is NULL or valid. Strings end with a zero, and all but paths are UTF-8.
// - One thread at a time may use a handle. A canceller is the exception.
// - No panic leaves the library: it becomes the code `internal`.

#ifndef OFFSIGHT_H
#define OFFSIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A copy of the root folder of the machine that the program ran on.
#define OFFSIGHT_PATH_SYSROOT 1

// One more folder with separate debug files.
#define OFFSIGHT_PATH_DEBUG_DIR 2

// One more folder with source files that have moved.
#define OFFSIGHT_PATH_SOURCE_DIR 3

// One more file of models.
#define OFFSIGHT_PATH_MODELS 4

// The program's C++ compiler.
#define OFFSIGHT_PATH_CXX 5

// The folder for caches.
#define OFFSIGHT_PATH_CACHE_DIR 6

// Values from models of libraries.
#define OFFSIGHT_SOURCE_MODELS 1

// Values from the program's functions, run on a private copy of its memory.
#define OFFSIGHT_SOURCE_CALLS 2

// Values from missing code that the program's compiler instantiates.
#define OFFSIGHT_SOURCE_COMPILER 4

// A value as text.
typedef struct OffsightAnswer OffsightAnswer;

// The binaries that a callback lists.
typedef struct OffsightBinaries OffsightBinaries;

// Stops a session's work from any thread.
typedef struct OffsightCanceller OffsightCanceller;

// A page of a value's parts.
typedef struct OffsightChildren OffsightChildren;

// Why a call failed, or a note beside a value.
typedef struct OffsightDiagnostic OffsightDiagnostic;

// The cause of a stop, with its statement's values. Texts other than values are the program's, unescaped.
typedef struct OffsightExplanation OffsightExplanation;

// An expression that is resolved once, and can be run at every stop.
typedef struct OffsightExpression OffsightExpression;

// Where to look for files, and which sources of values to use.
typedef struct OffsightOptions OffsightOptions;

// The registers that a callback sets.
typedef struct OffsightRegisters OffsightRegisters;

// A stopped program, a place in it, and the `$` variables and history of what was evaluated there.
typedef struct OffsightSession OffsightSession;

// A list of strings.
typedef struct OffsightStrings OffsightStrings;

// The threads that a callback lists.
typedef struct OffsightThreads OffsightThreads;

// A result, or a part of one. It is refused as `stale` once the program has run.
typedef struct OffsightValue OffsightValue;

// What a debugger provides of a stopped x86-64 or AArch64 program.
//
// The callbacks run one at a time, and only during a call on the session, but not always on the caller's thread. They
// must return normally, and must not use the session.
typedef struct {
  // `sizeof(OffsightTarget)`, so that a later version can add fields.
  size_t size;
  // Passed to each callback. It must outlive the session.
  void *context;
  // Fills the whole buffer, or returns false. Code must read as it is without breakpoints.
  bool (*read)(void *context, uint64_t address, uint8_t *buffer, size_t size);
  // Calls `offsight_threads_add` for each thread, first for the one that stopped.
  void (*threads)(void *context, OffsightThreads *threads);
  // Calls `offsight_registers_set` for each known register of a thread's innermost frame.
  void (*registers)(void *context, uint32_t thread, OffsightRegisters *registers);
  // Lists the executable, and then any libraries that the dynamic linker's list in memory does not name.
  void (*modules)(void *context, OffsightBinaries *binaries);
} OffsightTarget;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Says what happened to the current thread, or who waits for whom.
OffsightExplanation *offsight_explain(const OffsightSession *session, OffsightDiagnostic **error);

// One of the manual's causes, such as `null-pointer`, or `none`.
const char *offsight_explanation_cause(const OffsightExplanation *explanation);

// The first sentences for people.
const char *offsight_explanation_summary(const OffsightExplanation *explanation);

// An assertion, an exception's type and `what()`, or the allocator's complaint. Otherwise `NULL`.
const char *offsight_explanation_message(const OffsightExplanation *explanation);

// The address that was accessed, or `NULL`.
const uint64_t *offsight_explanation_address(const OffsightExplanation *explanation);

// The number of the frame whose statement it is about, or `NULL`.
const size_t *offsight_explanation_frame(const OffsightExplanation *explanation);

// The culprit's expression, its value and what is wrong with it. The list is empty if there is none.
const OffsightStrings *offsight_explanation_culprit(const OffsightExplanation *explanation);

// The statement's sub-expressions, each followed by its value.
const OffsightStrings *offsight_explanation_values(const OffsightExplanation *explanation);

// More sentences, such as who else waits.
const OffsightStrings *offsight_explanation_notes(const OffsightExplanation *explanation);

// Frees an explanation with its lists.
void offsight_explanation_free(OffsightExplanation *explanation);

// The default options.
OffsightOptions *offsight_options_new(void);

// Sets or adds the path that an `OFFSIGHT_PATH_` constant names. Returns false for an unknown constant.
bool offsight_options_set_path(OffsightOptions *options, uint32_t which, const char *value);

// Turns off the sources in a mask of `OFFSIGHT_SOURCE_` constants. All are on by default.
void offsight_options_disable(OffsightOptions *options, uint32_t sources);

// Vouches for binaries and sources that are newer than the core or the binary, and that nothing else can match.
void offsight_options_trust_files(OffsightOptions *options, bool is_trusted);

// Adds flags of the build, as a shell would read them. An empty string says that there were none.
bool offsight_options_add_cxxflags(OffsightOptions *options, const char *flags);

// A session keeps its own copy, so this may follow opening one.
void offsight_options_free(OffsightOptions *options);

// The string at an index, or `NULL` past the last.
const char *offsight_strings_get(const OffsightStrings *strings, size_t index);

// Frees a list that was returned without `const`.
void offsight_strings_free(OffsightStrings *strings);

// One of the manual's codes, such as `never-instantiated`. A file or a place that cannot be used is `unusable`,
// a wrong argument is `misuse`, and a fault of offsight's own is `internal`.
const char *offsight_diagnostic_code(const OffsightDiagnostic *diagnostic);

// One sentence. It may quote the program or the expression, unescaped.
const char *offsight_diagnostic_message(const OffsightDiagnostic *diagnostic);

// The whole diagnostic for a terminal, with its span underlined and control characters escaped.
const char *offsight_diagnostic_render(const OffsightDiagnostic *diagnostic);

// The offset of the first byte of the expression that it is about.
size_t offsight_diagnostic_start(const OffsightDiagnostic *diagnostic);

// The offset after the last such byte.
size_t offsight_diagnostic_end(const OffsightDiagnostic *diagnostic);

// What to do about it.
const OffsightStrings *offsight_diagnostic_help(const OffsightDiagnostic *diagnostic);

// C++ to add to the program.
const OffsightStrings *offsight_diagnostic_suggestions(const OffsightDiagnostic *diagnostic);

// Frees a diagnostic that was written to an `error` argument.
void offsight_diagnostic_free(OffsightDiagnostic *diagnostic);

// The C++ type.
const char *offsight_answer_type(const OffsightAnswer *answer);

// The text for people, with control characters escaped.
const char *offsight_answer_value(const OffsightAnswer *answer);

// For a number, an enumerator or a pointer: a decimal integer, or a `double` that round-trips. Otherwise `NULL`.
const char *offsight_answer_scalar(const OffsightAnswer *answer);

// `builtin`, `model`, `source`, `call` or `compiled`.
const char *offsight_answer_via(const OffsightAnswer *answer);

// The declarations that the answer rests on: `source`, or `binary` where the source could not be read.
const char *offsight_answer_basis(const OffsightAnswer *answer);

// The note at an index, or `NULL` past the last.
const OffsightDiagnostic *offsight_answer_note(const OffsightAnswer *answer, size_t index);

// Frees an answer with its notes.
void offsight_answer_free(OffsightAnswer *answer);

// Opens a core, a snapshot or a GPU's dump. `executable` and `options` may be `NULL`.
OffsightSession *offsight_open_core(const char *core,
                                    const char *executable,
                                    const OffsightOptions *options,
                                    OffsightDiagnostic **error);

// Opens an executable alone, for its types, constants and diagnostics. `options` may be `NULL`.
OffsightSession *offsight_open_executable(const char *executable,
                                          const OffsightOptions *options,
                                          OffsightDiagnostic **error);

// Opens a program that the caller's debugger has stopped. `*target` is copied. `options` may be `NULL`.
OffsightSession *offsight_open_target(const OffsightTarget *target,
                                      const OffsightOptions *options,
                                      OffsightDiagnostic **error);

// Closes a session. Its other handles are still freed one by one.
void offsight_session_free(OffsightSession *session);

// Says that the target has stopped again, or was written to. The place goes back to the default, and values expire.
bool offsight_program_ran(OffsightSession *session, OffsightDiagnostic **error);

// As `offsight_program_ran`, when a library or a kernel was also loaded or unloaded.
bool offsight_modules_changed(OffsightSession *session, OffsightDiagnostic **error);

// How many threads there are. They are numbered from 1.
size_t offsight_thread_count(const OffsightSession *session);

// A line for people for each of a thread's frames, innermost first.
OffsightStrings *offsight_frames(const OffsightSession *session, size_t thread, OffsightDiagnostic **error);

// Moves to a thread's innermost frame that has source lines and is not in the C or C++ runtime.
bool offsight_select_thread(OffsightSession *session, size_t thread, OffsightDiagnostic **error);

// Moves to a frame of the current thread. Frames are numbered from 0, and inlined ones count.
bool offsight_select_frame(OffsightSession *session, size_t frame, OffsightDiagnostic **error);

// Moves to the current thread's innermost frame with this unqualified name.
bool offsight_select_function(OffsightSession *session, const char *name, OffsightDiagnostic **error);

// Evaluates an expression at the current place. `whatis X` and `ptype X` describe a type.
OffsightAnswer *offsight_evaluate(OffsightSession *session, const char *expression, OffsightDiagnostic **error);

// The same expression in plain C, as a list of one string.
OffsightStrings *offsight_lower(OffsightSession *session, const char *expression, OffsightDiagnostic **error);

// The names that can continue the text before a cursor. Each replaces the text from the offset `*start` on.
OffsightStrings *offsight_complete(const OffsightSession *session,
                                   const char *before_cursor,
                                   size_t *start,
                                   OffsightDiagnostic **error);

// A handle that any thread may use, at any time.
OffsightCanceller *offsight_canceller_new(const OffsightSession *session);

// While this is true, what is running and every later evaluation ends with the code `cancelled`.
// It is safe in a signal handler.
void offsight_canceller_set(const OffsightCanceller *canceller, bool is_cancelled);

// Frees a canceller.
void offsight_canceller_free(OffsightCanceller *canceller);

// Lists a thread by the system's id.
void offsight_threads_add(OffsightThreads *threads, uint32_t id);

// Sets a register by the name that gdb has for it. `high` is 0 for one of 64 bits.
// Returns false for a register that offsight does not use.
bool offsight_registers_set(OffsightRegisters *registers, const char *name, uint64_t low, uint64_t high);

// Lists a file whose first byte is at this address.
void offsight_binaries_add_loaded_at(OffsightBinaries *binaries, const char *file, uint64_t address);

// Lists a file whose entry point is at this address, as `AT_ENTRY` gives it for the executable.
void offsight_binaries_add_entered_at(OffsightBinaries *binaries, const char *file, uint64_t address);

// Resolves an expression at the current place. With `is_condition`, a class is converted to `bool`.
OffsightExpression *offsight_prepare(OffsightSession *session,
                                     const char *expression,
                                     bool is_condition,
                                     OffsightDiagnostic **error);

// Frees a prepared expression.
void offsight_expression_free(OffsightExpression *expression);

// Runs a prepared expression at the current place.
OffsightValue *offsight_run(OffsightSession *session, const OffsightExpression *expression, OffsightDiagnostic **error);

// The value as text.
OffsightAnswer *offsight_value_answer(const OffsightSession *session,
                                      const OffsightValue *value,
                                      OffsightDiagnostic **error);

// Sets `*is_true` to whether a number, an enumerator or a pointer is other than zero.
bool offsight_value_test(const OffsightSession *session,
                         const OffsightValue *value,
                         bool *is_true,
                         OffsightDiagnostic **error);

// Frees a value that `offsight_run` returned.
void offsight_value_free(OffsightValue *value);

// Up to `count` of a value's elements or members, from `start` on. A page holds at most 10,000.
OffsightChildren *offsight_value_children(const OffsightSession *session,
                                          const OffsightValue *value,
                                          uint64_t start,
                                          uint64_t count,
                                          OffsightDiagnostic **error);

// How many children the value has in all.
uint64_t offsight_children_total(const OffsightChildren *children);

// The name of the child at an index of the page, or `NULL` past the last.
const char *offsight_children_name(const OffsightChildren *children, size_t index);

// That child's value, or `NULL` if it has none.
const OffsightValue *offsight_children_value(const OffsightChildren *children, size_t index);

// Why that child has no value, or `NULL` if it has one.
const OffsightDiagnostic *offsight_children_error(const OffsightChildren *children, size_t index);

// Frees a page with its values.
void offsight_children_free(OffsightChildren *children);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OFFSIGHT_H */
