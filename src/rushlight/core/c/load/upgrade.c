/* Gives the operators of an old file the meanings that they had: each OP that has an upgrader
 * becomes a CALL of it. It follows the same rule as format/upgraders. */

typedef struct linker {
  loading *load;
  rl_upgraders table;
  int32_t *linked; /* each row's function, or 0 if it has none yet */
} linker;

/* `versions` holds the counters by which a function may be out of date, and otherwise ABSENT. */
static const rl_upgrader *find_upgrader(const linker *own, const char *name,
                                        const int64_t *versions) {
  EACH (row, own->table.rows)
    if (is_between(versions[row->counter], row->first_version, row->stop_version - 1) &&
        !strcmp(own->table.text + row->operator_name, name))
      return row;
  return NULL;
}

/* Among the rows of this upgrader, the one for the operator's counts. */
static const rl_upgrader *fit_upgrader(const linker *own, const rl_upgrader *first,
                                       const rl_operator_row *use) {
  EACH (row, own->table.rows)
    if (row->name == first->name && row->argument_count == use->argument_count &&
        row->result_count == use->result_count)
      return row;
  return NULL;
}

static void unpack_upgrader(const linker *own, const rl_upgrader *row, rl_function *function) {
  const char *const text = own->table.text;
  const int16_t *next = own->table.numbers + row->start;
  *function =
      (rl_function){text + row->name, row->argument_count, row->result_count, row->register_count};
  NEW_LIST(own->load, function->instructions, row->instruction_count);
  const int8_t *field = (const int8_t *)text + *next++;
  EACH (code, function->instructions)
    *code = (rl_instruction){field[0], field[1], field[2]}, field += 3;
  NEW_LIST(own->load, function->operators, row->operator_count);
  EACH (use, function->operators)
    *use = (rl_operator_row){text + next[0], next[1], next[2]}, next += 3;
  rl_term *term = new_array(own->load, row->constant_count, sizeof *term);
  NEW_LIST(own->load, function->constants, row->constant_count);
  EACH (constant, function->constants) {
    const char *const contents = text + next[1];
    *term = next[0] == RL_TERM_TEXT
                ? (rl_term){next[0], (int32_t)strlen(contents), .text = contents}
                : (rl_term){next[0], .value = (int64_t)little_endian(contents, 8)};
    *constant = term++, next += 2;
  }
}

static int redirect(const linker *own, rl_function *function, const int64_t *versions);

static int append_upgrader(const linker *own, const rl_upgrader *row) {
  rl_program *const program = own->load->program;
  rl_function *const function = &program->functions.at[program->functions.count];
  own->linked[row - own->table.rows.at] = program->functions.count++;
  unpack_upgrader(own, row, function);
  /* Later changes apply to an upgrader as they do to a file, which chains them. */
  int64_t written_for[RL_COUNTER_KINDS] = {ABSENT, ABSENT};
  written_for[row->counter] = row->stop_version;
  return is_well(own->load) && check_function(own->load, function) &&
         redirect(own, function, written_for);
}

static int redirect(const linker *own, rl_function *function, const int64_t *versions) {
  EACH (use, function->operators) {
    const rl_upgrader *const first = find_upgrader(own, use->name, versions);
    if (!first) continue;
    const rl_upgrader *const row = fit_upgrader(own, first, use);
    if (!row)
      return fail(
          &own->load->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
          "The model '%s' gives %s %jd arguments for %jd result(s), which that operator did not "
          "take at the version that the file records. Export or compile the model again.",
          own->load->program->name->text, use->name, use->argument_count, use->result_count);
    const int32_t *const linked = &own->linked[row - own->table.rows.at];
    if (!*linked && !append_upgrader(own, row)) return 0;
    use->upgrader = *linked;
  }
  EACH (code, function->instructions)
    if (code->opcode == RL_CODE_OP && function->operators.at[code->x].upgrader)
      *code = (rl_instruction){RL_CODE_CALL, function->operators.at[code->x].upgrader, 0};
  return 1;
}

/* No instruction moves, so jumps and origins hold. Machine code already has the old meanings. */
static int upgrade(loading *load) {
  rl_program *const program = load->program;
  if (!memcmp(program->versions, RL_VERSIONS, sizeof RL_VERSIONS)) return 1;
  linker own = {load, rl_list_upgraders()};
  const int64_t own_count = program->functions.count;
  rl_function *const functions =
      new_array(load, own_count + own.table.rows.count, sizeof *functions);
  if (!(own.linked = new_array(load, own.table.rows.count, sizeof *own.linked))) return 0;
  program->functions.at =
      memcpy(functions, program->functions.at, (size_t)own_count * sizeof *functions);
  for (int64_t index = 0; index < own_count; index++)
    if (!redirect(&own, &functions[index], program->versions)) return 0;
  return 1;
}
