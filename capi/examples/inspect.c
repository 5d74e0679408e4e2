// Prints expressions on a core, with the first children of each.
//
//     cc inspect.c -I../include -L../../target/release -loffsight_c -o inspect
//     ./inspect core 'index + 5' 'anAccessor[5][3][4]'
#include <stdio.h>

#include "offsight.h"

static int complain(OffsightDiagnostic *error) {
  fprintf(stderr, "%s\n", offsight_diagnostic_render(error));
  offsight_diagnostic_free(error);
  return 1;
}

static int print(const OffsightSession *session, const char *indent, const char *name, const OffsightValue *value) {
  OffsightDiagnostic *error;
  OffsightAnswer *answer = offsight_value_answer(session, value, &error);
  if (!answer) return complain(error);
  printf("%s%s = %s\n", indent, name, offsight_answer_value(answer));
  const OffsightDiagnostic *note;
  for (size_t i = 0; (note = offsight_answer_note(answer, i)); ++i)
    printf("%s  note: %s\n", indent, offsight_diagnostic_code(note));
  offsight_answer_free(answer);
  return 0;
}

static int inspect(OffsightSession *session, const char *text) {
  OffsightDiagnostic *error;
  OffsightExpression *expression = offsight_prepare(session, text, false, &error);
  if (!expression) return complain(error);
  OffsightValue *value = offsight_run(session, expression, &error);
  offsight_expression_free(expression);
  if (!value) return complain(error);

  int status = print(session, "", text, value);
  OffsightChildren *children = offsight_value_children(session, value, 0, 3, NULL);
  const char *name;
  for (size_t i = 0; (name = offsight_children_name(children, i)); ++i)
    if (offsight_children_value(children, i)) status |= print(session, "  ", name, offsight_children_value(children, i));
  offsight_children_free(children);
  offsight_value_free(value);
  return status;
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: inspect CORE EXPRESSION...\n");
    return 2;
  }
  OffsightDiagnostic *error;
  OffsightSession *session = offsight_open_core(argv[1], NULL, NULL, &error);
  if (!session) return complain(error) + 1;
  int status = 0;
  for (int i = 2; i < argc; ++i) status |= inspect(session, argv[i]);
  offsight_session_free(session);
  return status;
}
