// Draws a 7 on 8 by 8 pixels, and asks the compiled digits.onnx which digit it is.
#include <aclc/run.h>
#include <stdio.h>

int main(int argc, char **argv) {
  const char *drawing = "..####.."
                        ".....#.."
                        "....##.."
                        "..#####."
                        "....#..."
                        "...##..."
                        "...#...."
                        "...#....";
  float pixels[64];
  for (int i = 0; i < 64; i++)
    pixels[i] = drawing[i] == '#' ? 0 : 1;
  aclc_tensor input = {ACLC_F32, 4, {1, 1, 8, 8}, pixels};
  aclc_tensor output;
  aclc_model *model = NULL;
  aclc_session *session = NULL;
  aclc_error *error = aclc_model_load(argc > 1 ? argv[1] : "digits.bin", 0, &model);
  error = error ? error : aclc_session_create(model, NULL, &session);
  error = error ? error : aclc_session_set_input(session, 0, &input);
  error = error ? error : aclc_session_run(session);
  error = error ? error : aclc_session_output(session, 0, &output);
  if (error)
    fprintf(stderr, "%s\n", aclc_error_message(error));
  for (int digit = 0; digit < 10 && !error; digit++)
    if (((const float *)output.data)[digit] > 0.5F)
      printf("%d\n", digit);
  aclc_session_free(session);
  aclc_model_free(model);
  aclc_error_free(error);
  return error != NULL;
}
