"""Saves a small chat model, with transformers' replies.

python -m tests.compatibility.write_chat NAME [CACHE]

Give a new NAME when an asset's version or a table's format changes.
"""

import json
import sys
import tempfile
from pathlib import Path

import rushlight
from tests.checkpoints import save_language_model
from tests.ledger import empty_ledger

CHATS = Path(__file__).with_name("fixtures") / "chats"
QUESTIONS = "Hello.", "Grüße, 世界"


def reply_to(question, model, tokenizer):
    messages = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(inputs["input_ids"], max_new_tokens=12, do_sample=False)
    return tokens[0].tolist()


def main(name, *cache):
    (folder := CHATS / name).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as checkpoint:
        saved = save_language_model(checkpoint)
        options = {"cache": cache[0]} if cache else {}
        program = rushlight.compile(
            f"hf:{checkpoint}", backends="portable", context=48, name="chat", **options
        )
        program.save(folder / "chat.rush")
        replies = {question: reply_to(question, *saved) for question in QUESTIONS}
    (folder / "tokens.json").write_text(json.dumps(replies) + "\n")


if __name__ == "__main__":
    with empty_ledger():
        main(*sys.argv[1:])
