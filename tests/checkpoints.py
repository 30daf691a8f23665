"""Small transformers models with random weights, saved in folders."""

import string

import tokenizers
import torch
import transformers

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "light", "burns", "cat", "small"]
VOCABULARY = [*WORDS, *string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase)]
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}\n{% endfor %}a:"
TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.3,
}


def save(folder, model_class, config, *companions):
    torch.manual_seed(0)
    model = model_class(config).eval()
    for part in (model, *companions):
        part.save_pretrained(folder)
    return model


def tokenizer():
    return transformers.BertTokenizer(vocab={word: i for i, word in enumerate(VOCABULARY)})


def save_text_model(folder, model_class=transformers.BertModel, **settings):
    config = model_class.config_class(
        vocab_size=len(VOCABULARY), max_position_embeddings=32, **TRANSFORMER, **settings
    )
    return save(folder, model_class, config, tokenizer())


def save_image_classifier(folder, labels):
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, id2label=dict(enumerate(labels)), **TRANSFORMER
    )
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    return save(folder, transformers.ViTForImageClassification, config, processor), processor


def save_language_model(folder, **sizes):
    """A Llama whose tokens are single bytes."""
    bytes_only = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocabulary = {piece: n for n, piece in enumerate(sorted(bytes_only.alphabet()))}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer, core.decoder = bytes_only, tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=TEMPLATE)
    settings = {"num_key_value_heads": 1, "eos_token_id": None, "bos_token_id": None}
    config = transformers.LlamaConfig(vocab_size=256, **TRANSFORMER | sizes, **settings)
    return save(folder, transformers.LlamaForCausalLM, config, tokenizer), tokenizer
