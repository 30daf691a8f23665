"""What Rushlight does with each key that transformers, tokenizers and sentence-transformers save.

Two files need no table. config.json is read by transformers' own module, which is what gets
compiled; MODEL has only the keys that act outside it. A feature extractor makes only the example,
since the file takes features and not sound.
"""

from rushlight.compiler.frontend.huggingface.settings import Table, keys_in

MODEL = Table(
    "config.json",
    applied="""architectures id2label num_labels problem_type prefix pad_token_id eos_token_id
        return_dict sentence_transformers sbert_ce_default_activation_function
        task_specific_params""",
    # Pipelines read the first only if there are no labels, and the second names remote code.
    inert="function_to_apply custom_pipelines",
)

GENERATION = Table(
    "generation_config.json",
    applied="""do_sample temperature top_k top_p top_h min_p typical_p epsilon_cutoff eta_cutoff
        repetition_penalty encoder_repetition_penalty no_repeat_ngram_size
        encoder_no_repeat_ngram_size sequence_bias bad_words_ids suppress_tokens
        begin_suppress_tokens forced_bos_token_id forced_eos_token_id remove_invalid_values
        exponential_decay_length_penalty eos_token_id min_length min_new_tokens max_length
        max_new_tokens max_time stop_strings num_beams length_penalty early_stopping
        renormalize_logits decoder_start_token_id bos_token_id""",
    inert="""
        # Records, and what else transformers returns.
        _from_model_config _commit_hash transformers_version output_attentions output_hidden_states
        output_scores output_logits return_dict_in_generate
        # For batches, and for groups of beams, which are refused.
        pad_token_id diversity_penalty
        # Ways to the same tokens in less time or memory.
        use_cache low_memory cache_config max_cache_len compile_config disable_compile
        continuous_batching_config prefill_chunk_size use_mtp speculation_type num_assistant_tokens
        num_assistant_tokens_schedule assistant_confidence_threshold assistant_early_exit
        assistant_lookbehind target_lookbehind prompt_lookup_num_tokens max_matching_ngram_size
    """,
    refused={
        "num_beam_groups": (1,),
        "num_return_sequences": (1,),
        "penalty_alpha": (0,),
        "guidance_scale": (1,),
        "token_healing": (False,),
        "is_assistant": (False,),
        "dola_layers": (),
        "constraints": (),
        "force_words_ids": (),
        "watermarking_config": (),
        "assistant_ensemble_weight": (),
        # All but a quantised cache.
        "cache_implementation": tuple(
            keys_in(
                """dynamic dynamic_full offloaded static offloaded_static sliding_window hybrid
                hybrid_chunked offloaded_hybrid offloaded_hybrid_chunked paged"""
            )
        ),
    },
)

# What Whisper's `generate` reads from the same file, besides the above.
WHISPER_GENERATION = Table(
    GENERATION.file,
    applied="""forced_decoder_ids is_multilingual lang_to_id task_to_id language task
        return_timestamps no_timestamps_token_id max_initial_timestamp_index""",
    inert="""
        # For the times of words, for prompts, and for a second try at another temperature.
        alignment_heads prev_sot_token_id prompt_condition_type compression_ratio_threshold
    """,
    refused={
        "condition_on_prev_tokens": (False,),
        "force_unique_generate_call": (False,),
        "_detect_timestamp_from_logprob": (True,),
        "logprob_threshold": (),
        "no_speech_threshold": (),
        # Only a model of text follows these.
        "renormalize_logits": (False,),
        "encoder_repetition_penalty": (1,),
        "encoder_no_repeat_ngram_size": (0,),
        "max_time": (),
        "stop_strings": (),
    },
)

TOKENIZER_CONFIG = Table(
    "tokenizer_config.json",
    applied="""
        model_max_length max_len padding_side truncation_side model_input_names pad_token_type_id
        split_special_tokens chat_template chat_control_tokens sanitize_control_tokens
        response_template clean_up_tokenization_spaces
        clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output
        # transformers builds these into the tokenizer that is stored, as it does each special
        # token and each argument of the tokenizer's class.
        tokenizer_class init_inputs added_tokens_decoder additional_special_tokens
        extra_special_tokens model_specific_special_tokens add_prefix_space do_lower_case
        strip_accents tokenize_chinese_chars trim_offsets legacy from_slow fix_mistral_regex
        post_processor tokenizer_padding tokenizer_truncation vocab merges unk_id
    """,
    inert="""
        # Records of where it came from.
        name_or_path backend is_local local_files_only files_loaded verbose auto_map processor_class
        tokenizer_object tokenizer_file vocab_file merges_file gguf_file special_tokens_map_file
        full_tokenizer_file vocab_size use_fast
        # Each call of the tokenizer sets these afresh.
        max_length stride truncation truncation_strategy padding pad_to_multiple_of
        return_attention_mask return_token_type_ids
        # Only tokenizers written in Python read these, and none of them is stored.
        do_basic_tokenize never_split errors sp_model_kwargs keep_accents remove_space
        spaces_between_special_tokens use_default_system_prompt response_schema
    """,
)

TOKENIZER_FILE = Table(
    "tokenizer.json",
    applied="""added_tokens normalizer pre_tokenizer model post_processor decoder truncation
        padding""",
    inert="version",
)

IMAGE_PROCESSOR = Table(
    "preprocessor_config.json",
    # With the arguments of the processor's class. No recipe is stored unless it gives the
    # processor's pixels, so one that is not followed refuses images.
    applied="""image_processor_type feature_extractor_type do_convert_rgb do_resize size
        default_to_square resample do_center_crop crop_size crop_pct do_rescale rescale_factor
        do_normalize image_mean image_std do_pad pad_size do_flip_channel_order data_format
        input_data_format""",
    inert="""processor_class _processor_class _valid_processor_keys auto_map device return_tensors
        disable_grouping image_seq_length""",
)

SENTENCE_MODEL = Table(
    "config_sentence_transformers.json",
    applied="model_type prompts default_prompt_name truncate_dim activation_fn",
    inert="__version__ requirements similarity_fn_name keep_in_fp32_modules",
)

MODULE_ENTRY = Table("modules.json", applied="type path", inert="idx name kwargs")

TRANSFORMER = Table(
    "sentence_bert_config.json",
    applied="""transformer_task modality_config module_output_name processing_kwargs max_seq_length
        do_lower_case""",
    # The last three are for encode_query and encode_document.
    inert="backend unpad_inputs query_length document_length query_expansion",
    refused=dict.fromkeys(
        keys_in(
            """model_kwargs processor_kwargs config_kwargs model_args tokenizer_args config_args
            tokenizer_name_or_path"""
        ),
        ({},),
    ),
    is_closed=True,
)

PROCESSING = Table(
    f"{TRANSFORMER.file}, in processing_kwargs,",
    applied="common text chat_template",
    inert="audio video",
    refused={"image": ({},)},
    is_closed=True,
)

TOKENIZER_CALL = Table(
    PROCESSING.file,
    applied="max_length",
    # Sentences are padded only where that changes nothing.
    inert="padding padding_side pad_to_multiple_of return_tensors",
    refused={"truncation": (True, "longest_first"), "add_special_tokens": (True,)},
    is_closed=True,
)

TEMPLATE_CALL = Table(
    PROCESSING.file,
    # Any other key is a variable of the template.
    applied="add_generation_prompt restore_suffix",
    refused={
        "chat_template": (),
        "tools": (),
        "tokenizer_kwargs": ({},),
        "continue_final_message": (False,),
        "sanitize_control_tokens": (False,),
    },
)

POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ON_THE_EMBEDDING = dict.fromkeys(
    ("module_input_name", "module_output_name"), ("sentence_embedding",)
)

MODULES = {
    "Pooling": Table(
        "Pooling module",
        applied=" ".join(["pooling_mode", "include_prompt", *POOLING_SWITCHES]),
        inert="embedding_dimension word_embedding_dimension",
        is_closed=True,
    ),
    "Dense": Table(
        "Dense module",
        applied="in_features out_features bias activation_function use_residual",
        refused=_ON_THE_EMBEDDING,
    ),
    "LayerNorm": Table("LayerNorm module", applied="dimension", is_closed=True),
    "Normalize": Table("Normalize module", refused=_ON_THE_EMBEDDING),
    "Dropout": Table("Dropout module", inert="dropout", is_closed=True),
}
"""What may follow the Transformer module. Any other is refused."""
