"""Small models of images with random weights, each with its processor."""

import torch
import transformers as hf

from tests.checkpoints import TRANSFORMER, VOCABULARY, save, tokenizer

LABELS = {"id2label": dict(enumerate(["cat", "lamp", "rush", "wick", "hand", "moth"]))}
SQUARE = {"height": 32, "width": 32}
EDGES = {"shortest_edge": 64, "longest_edge": 100}
PATCHES = {"image_size": 32, "patch_size": 8, **TRANSFORMER}
STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
QUERIES = {
    "d_model": 32,
    "num_queries": 7,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    **LABELS,
}
MIXED = {
    "num_encoder_blocks": 2,
    "sr_ratios": [2, 1],
    "patch_sizes": [7, 3],
    "strides": [4, 2],
    "num_attention_heads": [1, 1],
    "mlp_ratios": [1, 1],
    "decoder_hidden_size": 8,
    "initializer_range": 0.3,
    **STAGES,
}
TEXT = {"vocab_size": len(VOCABULARY), "max_position_embeddings": 64, **TRANSFORMER}
TOWERS = {
    "text_config": TEXT | {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3},
    "vision_config": PATCHES,
}


def resnet(stages):
    return hf.ResNetConfig(
        embedding_size=8,
        hidden_sizes=[8] * stages,
        depths=[1] * stages,
        layer_type="basic",
        out_indices=list(range(1, stages + 1)),
    )


CROPPED = {"size": {"shortest_edge": 36}, "crop_size": SQUARE}
MASKED = {"size": {"height": 64, "width": 64}}
DEPTH = {"neck_hidden_sizes": [8, 8], "fusion_hidden_size": 8, "reassemble_factors": [2, 1]}

# By the model's class: its settings, its processor's class, and the settings of that.
MODELS = {
    "ViTForImageClassification": (PATCHES | LABELS, "ViT", {"size": SQUARE}),
    "ResNetForImageClassification": (
        STAGES | LABELS | {"embedding_size": 8, "problem_type": "multi_label_classification"},
        "ConvNext",
        {"size": {"shortest_edge": 32}},
    ),
    "PoolFormerForImageClassification": (
        {key: MIXED[key] for key in ("num_encoder_blocks", "patch_sizes", "strides", *STAGES)}
        | LABELS,
        "PoolFormer",
        CROPPED,
    ),
    "Dinov2Model": (PATCHES, "Bit", CROPPED),
    "ConvNextModel": (STAGES | {"num_stages": 2}, "ConvNext", {"size": {"shortest_edge": 32}}),
    "SegformerModel": (MIXED, "Segformer", {"size": SQUARE}),
    "DetrForObjectDetection": (QUERIES | {"backbone_config": resnet(1)}, "Detr", {"size": EDGES}),
    "ConditionalDetrForObjectDetection": (
        QUERIES | {"backbone_config": resnet(1)},
        "ConditionalDetr",
        {"size": SQUARE},
    ),
    "YolosForObjectDetection": (
        PATCHES | LABELS | {"image_size": [32, 48], "num_detection_tokens": 7},
        "Yolos",
        {"size": SQUARE},
    ),
    "SegformerForSemanticSegmentation": (MIXED | LABELS, "Segformer", {"size": SQUARE}),
    "UperNetForSemanticSegmentation": (
        LABELS
        | {"backbone_config": resnet(2), "hidden_size": 8, "pool_scales": [1, 2]}
        | {"use_auxiliary_head": False},
        "Segformer",
        {"size": SQUARE},
    ),
    "DetrForSegmentation": (
        QUERIES | {"backbone_config": resnet(4), "d_model": 128, "encoder_attention_heads": 8},
        "Detr",
        MASKED,
    ),
    "Mask2FormerForUniversalSegmentation": (
        LABELS
        | dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim"], 32)
        | dict.fromkeys(["encoder_feedforward_dim", "dim_feedforward"], 16)
        | {"encoder_layers": 1, "decoder_layers": 2, "num_attention_heads": 2, "num_queries": 7}
        | {"backbone_config": resnet(4)},
        "Mask2Former",
        MASKED,
    ),
    "DepthAnythingForDepthEstimation": (
        DEPTH
        | {"patch_size": 8, "reassemble_hidden_size": 16, "head_hidden_size": 8}
        | {
            "backbone_config": hf.Dinov2Config(
                **PATCHES | {"num_hidden_layers": 2},
                out_indices=[1, 2],
                reshape_hidden_states=False,
            )
        },
        "DPT",
        {"size": SQUARE, "keep_aspect_ratio": True, "ensure_multiple_of": 8},
    ),
    "DPTForDepthEstimation": (
        PATCHES | DEPTH | {"num_hidden_layers": 2, "backbone_out_indices": [0, 1]},
        "DPT",
        {"size": SQUARE},
    ),
    "GLPNForDepthEstimation": (MIXED, "GLPN", {"size_divisor": 8}),
    "CLIPModel": (TOWERS | {"projection_dim": 8}, "CLIP", CROPPED),
    "SiglipModel": (TOWERS, "Siglip", {"size": SQUARE}),
    "ChineseCLIPModel": (TOWERS | {"projection_dim": 8}, "ChineseCLIP", CROPPED),
}


def save_image_model(folder, name):
    """The model, and the parts that its pipeline needs."""
    settings, processor, processing = MODELS[name]
    parts = {"image_processor": getattr(hf, f"{processor}ImageProcessorPil")(**processing)}
    if "text_config" in settings:
        parts["tokenizer"] = tokenizer()
        parts["tokenizer"].model_input_names = ["input_ids", "attention_mask"]
    kind = getattr(hf, name)
    model = save(folder, kind, kind.config_class(**settings), *parts.values())
    with torch.no_grad():  # as they are first drawn, many give one answer for every query and pixel
        for weight in model.parameters():
            if weight.ndim > 1 and weight.numel():
                weight.normal_(std=weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    return model, parts
