/* From messages to the text that asks for the assistant's next one, or for the rest of its last. */

/* Whether the model has a template, even one that is refused. */
static int has_chat(const job *own);

/* `messages` is a list of at least one map, each with a "role". `plain` gets the ranges of the text
 * in which no control token may be found. Both are empty at first. */
static int render_chat(job *own, const value *messages, string *text, byte_ranges *plain);
