"""JSON Schemas of the kinds that people write, and some that must be refused."""

import json

import jsonschema

TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))


def record(*optional, **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def short(most):
    return TEXT | {"maxLength": most}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def validate(text, schema):
    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), text
        return dict(pairs)

    kind = jsonschema.validators.validator_for(schema)
    kind(schema, format_checker=kind.FORMAT_CHECKER).validate(
        json.loads(text, object_pairs_hook=unique)
    )


# Each is followed by values that fit, and that must therefore be possible.
USUAL = {
    "person": (
        record(name=short(20) | {"title": "Name"}, age=WHOLE | {"minimum": 0, "maximum": 120}),
        {"name": 'Zoë "東" 😀\n', "age": 120},
    ),
    "optional": (
        record(
            "a", "c", a={"anyOf": [short(8), NULL], "default": None}, b={"type": "boolean"}, c=WHOLE
        ),
        {"b": True},
        {"a": None, "b": False, "c": -7},
    ),
    "label": (
        {"type": "string", "enum": ["yes", "yes, but", "nö", 'a"b', 3]},
        "yes",
        "yes, but",
        'a"b',
    ),
    "literals": (
        {"enum": [1, 12, 1.5, None, [1, "a"], {"k": {}}]},
        1,
        12,
        1.5,
        [1, "a"],
        {"k": {}},
    ),
    "whole": (
        WHOLE | {"exclusiveMinimum": -15, "exclusiveMaximum": 1001, "multipleOf": 5},
        -10,
        0,
        1000,
    ),
    "share": (NUMBER | {"exclusiveMinimum": 0.1, "maximum": 0.3}, 0.3, 0.10000000000001),
    "types": (
        {"type": ["number", "null", "boolean"], "minimum": -2.5},
        None,
        -2.5,
        9007199254740991,
    ),
    "length": (TEXT | {"minLength": 3, "maxLength": 5}, "abc", "😀😀😀😀😀", "\\\t\0"),
    "tags": (array(short(6), minItems=2, maxItems=4), ["", "a"], ["a", "b", "c", "d"]),
    "tuple": (
        array(False, prefixItems=[WHOLE, short(4), NULL], minItems=2),
        [1, "a"],
        [1, "", None],
    ),
    "old tuple": (
        array([WHOLE], additionalItems=NULL, maxItems=3)
        | {"$schema": "http://json-schema.org/draft-07/schema#"},
        [],
        [1, None, None],
    ),
    "counts": ({"type": "object", "additionalProperties": WHOLE}, {}, {"": 1, "é": 2}),
    "extras": (
        record(id=WHOLE) | {"additionalProperties": NULL},
        {"id": 1, "i": None, "idx": None},
    ),
    "keyed": (
        {"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": NUMBER},
        {"y": 1},
        {"x": 0.5, "y": 1},
    ),
    "tree": (
        ref("Node")
        | {"$defs": {"Node": record("kids", v=WHOLE, kids=array(ref("Node"), maxItems=2))}},
        {"v": 1, "kids": [{"v": 2}, {"v": 3, "kids": []}]},
    ),
    "pets": (
        {
            "oneOf": [ref("Cat"), {"allOf": [ref("Dog")], "description": "Barks."}],
            "discriminator": {"propertyName": "kind"},
            "$defs": {
                "Cat": record("kind", kind={"const": "cat"}, id=TEXT | {"format": "date"}),
                "Dog": record("kind", kind={"const": "dog"}, id=TEXT | {"format": "uuid"}),
            },
        },
        {"kind": "cat", "id": "2000-02-29"},
        {"kind": "dog", "id": "123e4567-e89b-12d3-a456-426614174000"},
    ),
    "either": (
        record("a", "b", a=WHOLE, b=NULL)
        | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}], "additionalProperties": False},
        {"a": 1},
        {"b": None},
    ),
    "codes": (
        record(
            code=TEXT | {"pattern": r"^[A-Z]{2}-\d{3,4}$"},
            word=TEXT | {"pattern": "^(é|ab)+$", "minLength": 3, "maxLength": 4},
        ),
        {"code": "AB-123", "word": "éab"},
    ),
    "event": (
        record(
            at=TEXT | {"format": "date-time"},
            by=TEXT | {"format": "email", "pattern": r"^(?!\+)(?!.*--)\S+$", "maxLength": 24},
        ),
        {"at": "2024-12-31T23:59:59.5+01:00", "by": "a.b@c-d.org"},
    ),
    "anything": ({}, None, -0.25, [[], {"a": ["b"]}]),
}

REFUSED = [
    ({"not": NULL}, "`not`"),
    (record(a={"if": NULL}), "`if`"),
    (array(WHOLE, uniqueItems=True), "`uniqueItems`"),
    ({"patternProperties": {}}, "`patternProperties`"),
    ({"minlength": 3}, "`minlength`"),
    ({"minLength": -1}, "`minLength`"),
    ({"type": "float"}, "`type`"),
    ({"exclusiveMinimum": True}, "`exclusiveMinimum`"),
    ({"multipleOf": 0.01}, "`multipleOf`"),
    ({"required": [1]}, "`required`"),
    ({"format": "ipv6"}, "`format`"),
    ({"format": "lowercase"}, "`format`"),
    ({"pattern": r"(a)\1"}, "`pattern`.*escape"),
    ({"pattern": "a(?=b)"}, "`pattern`.*looks round"),
    ({"pattern": "(a{999}){999}"}, "`pattern`.*too long"),
    ({"pattern": "(" * 40}, "`pattern`.*levels"),
    ({"pattern": "a.{20}$"}, "intricate|too many"),
    (TEXT | {"format": "date", "maxLength": 9}, "`pattern` or `format`"),
    (NUMBER | {"minimum": 1e30}, "`minimum`"),
    ({"$ref": "other.json"}, r"`\$ref`"),
    (ref("Missing"), r"`\$ref`"),
    ({"$ref": "#"}, "leads back"),
    ({"anyOf": [NULL, {"$ref": "#"}]}, "leads back"),
    (array({"$id": "inner"}), r"`\$id`"),
    ({"oneOf": [WHOLE, NUMBER]}, "`oneOf`"),
    ({"oneOf": [record(a=NULL), record(b=NULL)]}, "`oneOf`"),
    ({"allOf": [{"anyOf": [NULL] * 9}] * 9}, "choices"),
    (array(3), "must be an object"),
    (False, "cannot be satisfied"),
    ({"enum": []}, "cannot be satisfied"),
    (TEXT | {"const": 1}, "cannot be satisfied"),
    (WHOLE | {"minimum": 0.2, "maximum": 0.8}, "cannot be satisfied"),
    (
        record(a=array(TEXT | {"minLength": 2, "maxLength": 1}, minItems=1)),
        r'satisfied.*\["a"\]\[0\]',
    ),
    (record(next={"$ref": "#"}), "cannot be satisfied"),
    ({"type": "object", "required": ["a"], "additionalProperties": False}, "cannot be satisfied"),
]
