"""A literal implementation of the method: it encodes every text in full and runs one forward pass for each label."""

import inspect
import math
from itertools import takewhile

import torch


@torch.inference_mode()
def compute_token_logprobs(model, context, continuation):
    """Return the distributions before and after each token of `continuation`: [len(continuation) + 1, vocab_size]."""
    num_rows = len(continuation) + 1
    if model.config.is_encoder_decoder:
        # mBART starts its decoder from the last label, so the extra label repeats it.
        labels = torch.tensor([[*continuation, continuation[-1]]], device=model.device)
        output = model(input_ids=torch.tensor([context], device=model.device), labels=labels)
    else:
        arguments = {}
        if "logits_to_keep" in inspect.signature(model.forward).parameters:
            arguments["logits_to_keep"] = num_rows
        output = model(torch.tensor([[*context, *continuation]], device=model.device), **arguments)
    return output.logits[0, -num_rows:].double().log_softmax(-1)


def compute_loglikelihood(model, context, continuation):
    logprobs = compute_token_logprobs(model, context, continuation)
    return sum(logprobs[index, token_id].item() for index, token_id in enumerate(continuation))


def find_common_prefix(encodings):
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*encodings, strict=False))]


def compute_label_scores(model, tokenizer, encode, text, labels, rule="mean"):
    """Score each of `labels` after `text`, which ends in `word_`, or in a space if the tagged line has no words."""
    if model.config.is_encoder_decoder:
        context = [*encode(text.removesuffix(" ")), tokenizer.eos_token_id]
        paths = [tokenizer.encode(label, add_special_tokens=False) for label in labels]
    else:
        encodings = [encode(text + label) for label in labels]
        context = find_common_prefix([encode(text.removesuffix(" ")), *encodings])
        paths = [token_ids[len(context) :] for token_ids in encodings]
    scores = []
    for path in paths:
        logprobs = compute_token_logprobs(model, context, path)
        terms = [logprobs[index, token_id].item() for index, token_id in enumerate(path)]
        length = sum(bool(tokenizer.decode([token_id]).strip()) for token_id in path)
        # A label that is a prefix of other labels also needs the probability that none of them continues it.
        extensions = {other[len(path)] for other in paths if len(other) > len(path) and other[: len(path)] == path}
        if extensions:
            terms.append(math.log(1 - sum(logprobs[-1, token_id].exp().item() for token_id in extensions)))
            length += 1
        scores.append(sum(terms) / (length if rule == "mean" else 1))
    return scores


def format_tagged_line(words, tags, tag_set):
    names = [tag_set.names[tag_set.labels.index(tag)] for tag in tags]
    if not tag_set.includes_words:
        return " ".join(["Tagged:", *names])
    return "Tagged:" + "".join(f" {word}{tag_set.delimiter}{name}" for word, name in zip(words, names, strict=False))


def format_prompt(request):
    """Return the prompt of `request` without a chat template, up to the last `Tagged:`."""
    demonstrations = "".join(
        f"Context: {' '.join(words)}\n{format_tagged_line(words, tags, request.tag_set)}\n"
        for words, tags in request.demonstrations
    )
    return f" {demonstrations}Context: {' '.join(request.words)}\n"


def tag_sentence(model, tokenizer, request, prompt=None):
    """Return the tags of `request` and their scores.

    `prompt` is a rendered chat up to the last `Tagged:`, including its special tokens.
    """
    tag_set, labels = request.tag_set, request.tag_set.labels

    def encode_text(text):
        token_ids = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=prompt is None)
        needs_bos = tokenizer.bos_token_id not in (None, token_ids[0])
        return [tokenizer.bos_token_id, *token_ids] if needs_bos else token_ids

    tags, best_scores = [], []
    for word in request.words:
        text = f"{prompt or format_prompt(request)}{format_tagged_line(request.words, tags, tag_set)} "
        if tag_set.includes_words:
            text += f"{word}{tag_set.delimiter}"
        label_scores = compute_label_scores(model, tokenizer, encode_text, text, tag_set.names, tag_set.score)
        scores = dict(zip(labels, label_scores, strict=True))
        previous_type = tags[-1][2:] if tags else None
        valid_labels = [
            label for label in labels if not (tag_set.is_bio and label[:2] == "I-" and label[2:] != previous_type)
        ]
        tags.append(max(valid_labels, key=scores.get))
        best_scores.append(scores[tags[-1]])
    return tags, best_scores
