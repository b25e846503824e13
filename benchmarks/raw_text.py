"""Measures what the segmentation of raw text costs against gold words and sentences.

`boundaries` needs no model. It prints the fraction of gold entities that start and end at word boundaries inside one
sentence, which is the highest possible recall. `f1` tags CoNLL-2003 sentences as gold words and as running text.
"""

import argparse
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, batched, pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

from icu4py.breakers import SentenceBreaker, WordBreaker
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

from lm_eval_structured.data.bio import find_spans
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.segmentation import CharRange, segment_text
from lm_eval_structured.data.tagging.loader import load_tagged_sentences

SENTENCES_PER_TEXT = 5
UNER_CORPORA = ("en_ewt", "en_pud", "de_pud", "sv_pud", "ru_pud", "zh_pud", "zh_gsdsimp")
PUD_LANGUAGES = ("fr", "it", "hi", "ja", "th", "ko")  # these have no entities, so proper nouns stand in
_ATTACHED_WORD = re.compile(r"[.,;:!?)%]+|'(s|S|re|ve|ll|d|m)?|n't")

type Mention = tuple[str, int, int]  # a type, and character offsets


class Document(NamedTuple):
    text: str
    sentences: Sequence[Sentence]

    def locate_words(self) -> list[list[CharRange]]:
        """Return the offsets of each sentence's gold words in `text`."""
        offsets = (match.start() for match in re.finditer(r"\S", self.text))
        characters = [[[next(offsets) for _ in "".join(word.split())] for word in words] for words, _ in self.sentences]
        return [[CharRange(word[0], word[-1] + 1) for word in sentence] for sentence in characters]

    def locate_entities(self, tags_by_sentence: Sequence[Sequence[str]]) -> set[Mention]:
        return {
            (span.type, words[span.start].start, words[span.stop - 1].end)
            for words, tags in zip(self.locate_words(), tags_by_sentence, strict=True)
            for span in find_spans(tags)
        }

    def locate_gold_entities(self) -> set[Mention]:
        return self.locate_entities([sentence.tags for sentence in self.sentences])


def detokenize_words(words: Sequence[str]) -> str:
    """Join CoNLL-2003 words with the spacing of ordinary English."""
    text, is_quoted, attaches_next = "", False, True
    for word in words:
        is_attached = attaches_next or _ATTACHED_WORD.fullmatch(word) or (word == '"' and is_quoted)
        text += word if is_attached else f" {word}"
        is_quoted ^= word == '"'
        attaches_next = word in ("(", "$") or (word == '"' and is_quoted)
    return text


def join_sentences(texts: Sequence[str]) -> str:
    """Join sentences into paragraphs. One without final punctuation, such as a headline, ends its line."""
    return "".join(text + (" " if re.search(r"[.!?。।][\"”)]?$", text) else "\n") for text in texts).strip()


def build_conll_documents(file: Path) -> list[Document]:
    groups = batched(load_tagged_sentences(file, 3), SENTENCES_PER_TEXT, strict=False)
    return [Document(join_sentences([detokenize_words(words) for words, _ in group]), group) for group in groups]


def wrap_document(document: Document) -> Document:
    lines = [textwrap.fill(line, 72, break_on_hyphens=False) for line in document.text.splitlines()]
    return document._replace(text="\n".join(lines))


def build_treebank_documents(file: Path) -> list[Document]:
    """Join the `# text` comments of `file`. Sentences with multiword tokens have no offsets, and are skipped."""
    texts = re.findall(r"^# text = (.*)", file.read_text("utf-8"), re.MULTILINE)
    if file.suffix == ".conllu":
        sentences = [
            Sentence(words, tuple("I-PROPN" if tag == "PROPN" else "O" for tag in tags))
            for words, tags in load_tagged_sentences(file)
        ]
    else:
        sentences = load_tagged_sentences(file, 2, 1, comments=True)
    pairs = [
        (text, sentence)
        for text, sentence in zip(texts, sentences, strict=True)
        if "".join(text.split()) == "".join("".join(sentence.words).split())
    ]
    groups = (zip(*group, strict=True) for group in batched(pairs, SENTENCES_PER_TEXT, strict=False))
    return [Document(join_sentences(group_texts), group_sentences) for group_texts, group_sentences in groups]


def segment_at_whitespace(text: str) -> list[list[CharRange]]:
    return [[CharRange(*match.span()) for match in re.finditer(r"\S+", text)]]


def segment_with_icu(text: str) -> list[list[CharRange]]:
    words = list(map(CharRange._make, pairwise(accumulate(map(len, WordBreaker(text, "und")), initial=0))))
    sentences = pairwise(accumulate(map(len, SentenceBreaker(text, "und")), initial=0))
    return [[word for word in words if start <= word.start < end] for start, end in sentences]


def compute_max_recall(documents: Sequence[Document], segment: Callable[[str], list[list[CharRange]]]) -> float:
    num_reachable = num_entities = 0
    for document in documents:
        sentences = segment(document.text)
        starts = {word.start: index for index, words in enumerate(sentences) for word in words}
        ends = {word.end: index for index, words in enumerate(sentences) for word in words}
        for _, start, end in document.locate_gold_entities():
            num_entities += 1
            num_reachable += start in starts and starts[start] == ends.get(end)
    return num_reachable / num_entities


def load_corpora(directory: Path) -> Iterator[tuple[str, list[Document]]]:
    conll = build_conll_documents(directory / "conll2003/bio/test.txt")
    yield "CoNLL-2003", conll
    yield "CoNLL-2003, wrapped at 72 columns", list(map(wrap_document, conll))
    for name in UNER_CORPORA:
        yield f"Universal NER {name}", build_treebank_documents(directory / f"uner/{name}-ud-test.iob2")
    for language in PUD_LANGUAGES:
        yield (
            f"PUD {language}, proper nouns",
            build_treebank_documents(directory / f"pud/{language}_pud-ud-test.conllu"),
        )


def print_boundaries(directory: Path) -> None:
    segmenters = segment_at_whitespace, segment_with_icu, segment_text
    rows = [
        (name, *(compute_max_recall(documents, segment) for segment in segmenters))
        for name, documents in load_corpora(directory)
    ]
    print(tabulate(rows, ("corpus", "whitespace", "ICU", "ICU and our rules"), "github", floatfmt=".3f"))


def compute_f1(gold: Sequence[set[Mention]], predicted: Sequence[set[Mention]]) -> float:
    return 2 * sum(map(len, map(set.intersection, gold, predicted, strict=True))) / sum(map(len, [*gold, *predicted]))


def print_f1(directory: Path, model: str, num_sentences: int) -> None:
    from lm_eval_structured import Tagger

    all_documents = build_conll_documents(directory / "conll2003/bio/valid.txt")
    documents = Random(0).sample(all_documents, num_sentences // SENTENCES_PER_TEXT)
    gold = [document.locate_gold_entities() for document in documents]
    tagger = Tagger(model, directory / "conll2003/bio/train.txt", column=3)

    sentences = tagger.stream(sentence.words for document in documents for sentence in document.sentences)
    on_words = [document.locate_entities([next(sentences).tags for _ in document.sentences]) for document in documents]
    probabilities = [
        {(entity.type, entity.start_char, entity.end_char): entity.probability for entity in result.entities}
        for result in tagger.tag_text(document.text for document in documents)
    ]
    on_text = list(map(set, probabilities))
    print(f"{sum(map(len, gold))} gold entities")
    print(f"F1 on gold words {compute_f1(gold, on_words):.3f}, on raw text {compute_f1(gold, on_text):.3f}")

    outcomes = [
        (mention in expected, probability)
        for expected, predicted in zip(gold, probabilities, strict=True)
        for mention, probability in predicted.items()
    ]
    print(f"ROC AUC of `probability` for a correct entity: {roc_auc_score(*zip(*outcomes, strict=True)):.3f}")
    rows = []
    for threshold in (0, 0.2, 0.4, 0.6):
        kept = [is_correct for is_correct, probability in outcomes if probability >= threshold]
        rows.append((threshold, len(kept), sum(kept) / max(1, len(kept)), sum(kept) / sum(map(len, gold))))
    print(tabulate(rows, ("threshold", "entities", "precision", "recall"), "github", floatfmt=".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["boundaries", "f1"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--sentences", type=int, default=200)
    options = parser.parse_args()
    directory = Path(os.environ["LM_EVAL_STRUCTURED_DATA"]) / "files"
    if options.measurement == "boundaries":
        print_boundaries(directory)
    else:
        print_f1(directory, options.model, options.sentences)


if __name__ == "__main__":
    main()
