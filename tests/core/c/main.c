/* Runs the case of this number, on a stack of so many bytes. CASES is generated. */

static void *run_case(void *number) {
  static void (*const cases[])(void) = CASES;
  cases[strtol(number, NULL, 10)]();
  expect_nothing_held();
  return NULL;
}

int main(int count, char **arguments) {
  pthread_attr_t attributes;
  pthread_t thread;
  EXPECT(count == 3 && !pthread_attr_init(&attributes));
  EXPECT(!pthread_attr_setstacksize(&attributes, strtoul(arguments[2], NULL, 10)));
  EXPECT(!pthread_attr_setguardsize(&attributes, 1 << 20)); /* so that no frame can leap it */
  EXPECT(!pthread_create(&thread, &attributes, run_case, arguments[1]));
  return pthread_join(thread, NULL) || pthread_attr_destroy(&attributes);
}
