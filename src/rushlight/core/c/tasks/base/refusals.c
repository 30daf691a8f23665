/* The calls that a file refuses, since they depend on a setting that Rushlight does not follow. */

typedef struct refusal {
  const char *asset, *consequence;
} refusal;

/* `refusal` is one of those that sdk/tasks.py lists, such as NO_TEXT. Gives 0 if the file has it.
 */
static int allows(const job *own, refusal kind) {
  job part = part_of(own);
  const fields found = read_settings(&part, kind.asset, 1);
  if (found.map != &NOTHING)
    refuse_input(own, "%s %s", read_text(&found, "reason").data, kind.consequence);
  end_part(&part);
  return is_well(own);
}
