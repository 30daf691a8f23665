/* Reads a schema into shapes, and finds which of them some value fits. */

/* Marks the forms whose required parts are known to be possible. Gives whether there is any. */
static int find_possible(schema_reader *own, const value_forms *forms) {
  int is_any = 0;
  for (int64_t n = 0; n < forms->count; n++) {
    value_form *const form = &forms->at[n];
    if (!form->is_possible && may_spend(own, 4 + form->member_count)) {
      form->is_possible = form->least <= form->member_count || form->rest->is_possible;
      for (int32_t m = 0; m < form->member_count; m++)
        form->is_possible &= !form->members[m].is_required || form->members[m].shape->is_possible;
    }
    is_any |= form->is_possible;
  }
  return may_spend(own, 1 + forms->count) && is_any;
}

/* It names the required properties and items that lead to one that nothing fits. */
SELDOM static int refuse_impossible(const schema_reader *own, const value_shape *shape) {
  phrase path = {0};
  for (int depth = 0; depth < 8 && shape->forms.count; depth++) {
    const value_form *const form = shape->forms.at;
    int32_t n = 0;
    while (n < form->member_count &&
           (!form->members[n].is_required || form->members[n].shape->is_possible))
      n++;
    if (form->kind == OBJECT_FORM)
      append(&path, "[%.40s]", form->members[n].key->word.data);
    else
      append(&path, "[%d]", n);
    shape = n < form->member_count ? form->members[n].shape : form->rest;
  }
  return refuse_option(own->owner,
                       "The schema cannot be satisfied: nothing fits it at value%s. Correct it.",
                       path.text);
}

/* Null on failure. */
static const value_shape *read_shapes(job *owner, const value *given) {
  schema_reader own = {owner, given, {owner}, {owner}};
  const value_shape *const root = shape_for(&own, &(schema_terms){1, 0, {KEYWORDS}, {given}});
  for (int64_t n = 0; n < own.shapes.count && is_well(owner); n++) {
    value_shape *const shape = own.shapes.at[n];
    schema_terms opened = {0, shape->terms.are_for_proof};
    for (int32_t t = 0; t < shape->terms.count; t++)
      if (shape->terms.kinds[t] == LITERAL)
        add_term(&own, &opened, LITERAL, shape->terms.at[t]);
      else
        add_schema(&own, &opened, shape->terms.at[t]);
    add_forms(&own, &shape->forms, &opened, ALL_TYPES);
  }
  for (int has_changed = 1; has_changed && is_well(owner);) {
    has_changed = 0;
    for (int64_t n = own.shapes.count; n--;) {
      value_shape *const shape = own.shapes.at[n];
      if (find_possible(&own, &shape->forms) && !shape->is_possible)
        has_changed = shape->is_possible = 1;
    }
  }
  if (find_possible(&own, &own.overlaps))
    refuse_option(owner,
                  "The schema has a `oneOf` two of whose branches may fit the same value. Use "
                  "`anyOf`, or require a property that tells them apart.");
  if (is_well(owner) && !root->is_possible) refuse_impossible(&own, root);
  return is_well(owner) ? root : NULL;
}
