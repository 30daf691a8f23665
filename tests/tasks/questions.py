"""Extractive answers from an eager model, by trying every span. transformers has no pipeline."""

import torch


def eager_answers(
    model,
    tokenizer,
    question,
    passage,
    top_k=1,
    max_answer_len=15,
    max_seq_len=None,
    doc_stride=None,
    handle_impossible_answer=False,
    align_to_words=True,
):
    length = max_seq_len or min(tokenizer.model_max_length, 384)
    windows = tokenizer(
        question,
        passage,
        truncation="only_second",
        max_length=length,
        stride=doc_stride or min(length // 2, 128),
        return_overflowing_tokens=True,
    )
    scores, doubts = {}, []
    for n, window in enumerate(windows.encodings):
        inputs = {name: torch.tensor([windows[name][n]]) for name in tokenizer.model_input_names}
        own = [place for place, text in enumerate(window.sequence_ids) if text == 1]
        hidden = torch.full((len(window),), -torch.inf).index_fill(0, torch.tensor([0, *own]), 0)
        with torch.no_grad():
            starts, ends = ((x[0] + hidden).softmax(0).tolist() for x in model(**inputs).values())
        doubts.append(starts[0] * ends[0])
        reach = {
            place: window.word_to_chars(window.word_ids[place], 1)
            if align_to_words
            else window.offsets[place]
            for place in own
        }
        for first in own:
            for last in range(first, min(first + max_answer_len, own[-1] + 1)):
                span = reach[first][0], reach[last][1]
                scores[span] = max(scores.get(span, 0), starts[first] * ends[last])
    if handle_impossible_answer:
        scores[0, 0] = min(doubts)
    answers = [
        {"score": scores[start, end], "start": start, "end": end, "answer": passage[start:end]}
        for start, end in sorted(scores, key=scores.get, reverse=True)[:top_k]
    ]
    return answers if len(answers) > 1 else answers[0]
