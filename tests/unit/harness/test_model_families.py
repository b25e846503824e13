"""NLI, embedding and reranker models, compared with transformers' pipeline and with sentence-transformers."""

import math

import numpy as np
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from runners import build_demo_requests, evaluate_task, parse_responses, run_requests
from scipy.special import expit
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.metrics import accuracy_score, roc_auc_score
from statement_models import NLI_LABELS, save_classifier, save_embedding_model
from tiny_models import build_tiny_lm
from transformers import AutoConfig, pipeline

from lm_eval_structured import Classifier, cli
from lm_eval_structured.harness.adapters.model_family import resolve_family
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.utils.errors import UserError

STATEMENTS = ["It is about food.", "The ferry from Vienna was late.", "Bees."]
LABELS = {statement: {"questions": "Unused?", "statements": statement} for statement in STATEMENTS}
TEXTS = ["The train was late .", "Soup", "The coffee was very strong , he said . " * 30, "Soup", "Tomas left Oslo"]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    return {
        "nli": save_classifier(tmp_path_factory.mktemp("nli")),
        "embedding": save_embedding_model(tmp_path_factory.mktemp("embedding")),
        "reranker": save_classifier(tmp_path_factory.mktemp("reranker"), ["LABEL_0"]),
    }


def compute_scores(model, texts=TEXTS, **arguments):
    results = Classifier(model, LABELS, **arguments).classify(texts)
    return np.array([list(result.scores.values()) for result in results])


def compute_similarities(model):
    return model.similarity(model.encode_document(TEXTS), model.encode_query(STATEMENTS)).numpy()


@pytest.mark.parametrize(
    ("model_type", "labels"),
    [("bart", NLI_LABELS), ("bert", ("entailment", "not_entailment")), ("bert", ("ENTAILMENT", "NEUTRAL", "CONTRA"))],
)
def test_nli_scores_equal_zero_shot_pipeline(tmp_path, model_type, labels):
    checkpoint = save_classifier(tmp_path, labels, model_type)
    classify = pipeline("zero-shot-classification", checkpoint, device="cpu")
    outputs = classify(TEXTS, STATEMENTS, hypothesis_template="{}", multi_label=True)
    expected = [[output["scores"][output["labels"].index(label)] for label in STATEMENTS] for output in outputs]
    assert np.ptp(expected) > 0.01
    assert expit(compute_scores(checkpoint)) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("labels", "standard_labels"),
    [
        (("SUPPORTS", "REFUTES", "NOT ENOUGH INFO"), ("entailment", "contradiction", "neutral")),
        (("supports", "neutral", "contradiction"), ("entailment", "neutral", "contradiction")),
        (("neutral", "entailment", "conflict"), ("neutral", "entailment", "contradiction")),
        (("neutral", "entails"), ("not_entailment", "entailment")),
    ],
)
def test_nli_scores_do_not_depend_on_label_synonyms(tmp_path, labels, standard_labels):
    expected = compute_scores(save_classifier(tmp_path / "standard", standard_labels))
    assert compute_scores(save_classifier(tmp_path / "other", labels), scorer="nli") == pytest.approx(expected)


def test_nli_rejects_unknown_label_names(tmp_path):
    with pytest.raises(UserError, match="cannot identify entailment among the labels `C`, `E`, `N`"):
        compute_scores(save_classifier(tmp_path, ("E", "N", "C")), scorer="nli")


@pytest.mark.parametrize("family", ["nli", "embedding", "reranker"])
def test_max_length_cannot_exceed_position_embeddings(checkpoints, family):
    with pytest.raises(UserError, match="max_length=512 exceeds the model's 96 position embeddings"):
        Classifier(checkpoints[family], LABELS, max_length=512)


def test_language_model_without_pad_token_embeds_batches(tiny_model_directory):
    classifier = Classifier(tiny_model_directory, LABELS, scorer="embedding")
    for text, result in zip(TEXTS, classifier.classify(TEXTS), strict=True):
        assert result.scores == pytest.approx(classifier.classify([text])[0].scores, abs=1e-4)


def test_nli_reads_special_token_strings_as_text(tmp_path):
    checkpoint = save_classifier(tmp_path, model_type="bart")  # BART rejects a batch with unequal numbers of `</s>`
    texts = ["a </s> b", "plain", ""]
    expected = np.concatenate([compute_scores(checkpoint, [text]) for text in texts])
    assert compute_scores(checkpoint, texts) == pytest.approx(expected, abs=1e-4)


def test_reranker_scores_equal_cross_encoder(checkpoints):
    model = CrossEncoder(checkpoints["reranker"], device="cpu")
    pairs = [(statement, text) for text in TEXTS for statement in STATEMENTS]
    expected = model.predict(pairs, activation_fn=torch.nn.Identity()).reshape(len(TEXTS), -1)
    assert compute_scores(checkpoints["reranker"]) == pytest.approx(expected, abs=1e-4)
    assert compute_scores(model) == pytest.approx(expected, abs=1e-4)


def test_embedding_scores_equal_sentence_transformer_and_encode_each_input_once(checkpoints):
    model = SentenceTransformer(checkpoints["embedding"], device="cpu")
    expected = compute_similarities(model)
    assert compute_scores(checkpoints["embedding"]) == pytest.approx(expected, abs=1e-5)
    batch_sizes = []
    embeddings = model.transformers_model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    classifier = Classifier(model, LABELS)
    results = classifier.classify(TEXTS)
    classifier.classify(["Another text"])
    assert sum(batch_sizes) == len(STATEMENTS) + len(set(TEXTS)) + 1
    assert [result.is_truncated for result in results] == [False, False, True, False, False]


def test_embedding_scores_follow_dense_layer_update(checkpoints):
    model = SentenceTransformer(checkpoints["embedding"], device="cpu")
    classifier = Classifier(model.train(), LABELS)
    classifier.classify(TEXTS)
    assert all(module.training for module in model.modules())
    model[-1].linear.weight.data.neg_()
    scores = [list(result.scores.values()) for result in classifier.classify(TEXTS)]
    assert np.array(scores) == pytest.approx(compute_similarities(model), abs=1e-4)


def test_half_precision_checkpoint_computes_in_float32(tmp_path):
    checkpoint = save_embedding_model(tmp_path, dtype=torch.bfloat16)
    expected = compute_similarities(SentenceTransformer(checkpoint, device="cpu").float())
    assert compute_scores(checkpoint) == pytest.approx(expected, abs=1e-5)


def test_nli_logits_are_float32_in_bfloat16(checkpoints):
    scores = compute_scores(checkpoints["nli"], dtype="bfloat16")
    assert scores == pytest.approx(compute_scores(checkpoints["nli"]), abs=0.3)
    assert (np.abs(scores * 2**12 - np.round(scores * 2**12)) > 0.01).any()


def test_out_of_memory_halves_batch_size(checkpoints, log_capture):
    lm = StructuredHFLM(checkpoints["nli"], device="cpu")
    expected = compute_scores(lm)

    def limit_batch_size(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    lm.model.get_input_embeddings().register_forward_pre_hook(limit_batch_size)
    assert compute_scores(lm) == pytest.approx(expected, abs=1e-4)
    assert "half the batch size" in log_capture.text


@pytest.mark.parametrize("family", ["nli", "embedding", "reranker"])
def test_task_reports_family_metrics_and_uses_cache(checkpoints, family, tmp_path):
    lm = StructuredHFLM(checkpoints[family], device="cpu")
    output, cached_output = (evaluate_task(lm, "zsc_demo", limit=12, use_cache=str(tmp_path / "c")) for _ in range(2))
    metrics, metadata = output["results"]["zsc_demo"], output["configs"]["zsc_demo"]["metadata"]
    assert cached_output["results"] == output["results"]
    assert "cost" in metadata
    assert "cost" not in cached_output["configs"]["zsc_demo"]["metadata"]
    assert metadata["family"] == family
    assert "answer_mass,none" not in metrics
    assert ("log_loss,none" in metrics) == (family != "embedding")

    samples = output["samples"]["zsc_demo"]
    responses = parse_responses(samples)
    assert not any(response["question"].endswith("?") for response in responses[0])
    scores = np.array([[response["score"] for response in row] for row in responses])
    gold, column_labels = (
        np.array([sample["doc"]["labels"][0] for sample in samples]),
        np.array([response["label"] for response in responses[0]]),
    )
    assert metadata["descriptions"][0]["auc"] == pytest.approx(roc_auc_score(gold == column_labels[0], scores[:, 0]))
    labels = np.unique(column_labels)
    means = np.array([expit(scores[:, column_labels == label]).mean(axis=1) for label in labels])
    assert metrics["acc,none"] == pytest.approx(accuracy_score(gold, labels[means.argmax(axis=0)]))

    lm_metadata = evaluate_task(build_tiny_lm(), "zsc_demo", limit=12)["configs"]["zsc_demo"]["metadata"]
    assert lm_metadata["sample_fingerprint"] == metadata["sample_fingerprint"]
    assert lm_metadata["signature"] != metadata["signature"]


@pytest.mark.parametrize("family", ["nli", "embedding", "reranker"])
def test_check_predicts_signature_and_tokens(checkpoints, family, capsys):
    model_arguments = ["--model", "hf-structured", "--model_args", f"pretrained={checkpoints[family]}"]
    cli.run_command(["check", *model_arguments, "--tasks", "zsc_demo", "--limit", "3"])
    stdout = capsys.readouterr().out
    output = evaluate_task(StructuredHFLM(checkpoints[family], device="cpu"), "zsc_demo", limit=3)
    metadata = output["configs"]["zsc_demo"]["metadata"]
    assert metadata["signature"] in stdout
    assert f"about {metadata['cost']['input_tokens']:,} input tokens" in stdout


def test_cache_distinguishes_pooling(checkpoints, tmp_path):
    results = [
        evaluate_task(StructuredHFLM(checkpoint, device="cpu"), "zsc_demo", limit=3, use_cache=str(tmp_path / "c"))
        for checkpoint in (save_embedding_model(tmp_path / "m", pooling) for pooling in ("cls", "mean"))
    ]
    first, second = (parse_responses(output["samples"]["zsc_demo"])[0][0]["score"] for output in results)
    assert not math.isclose(first, second)


@pytest.mark.parametrize("family", ["nli", "embedding", "reranker"])
def test_hf_backend_names_hf_structured(checkpoints, family):
    with pytest.raises(UserError, match="Use --model hf-structured"):
        evaluate_task(HFLM(checkpoints[family], device="cpu"), "zsc_demo", limit=2)


def test_requests_that_need_a_language_model_are_rejected(checkpoints):
    lm = StructuredHFLM(checkpoints["nli"], device="cpu")
    for run in (
        lambda: run_requests(lm, build_demo_requests()),
        lambda: lm.loglikelihood([Instance("loglikelihood", {}, ("a", " b"), 0)]),
        lambda: evaluate_task(lm, "zsc_demo", {"zsc.mode": "choice"}, limit=2),
        lambda: evaluate_task(lm, "zsc_demo", {"zsc.mode": "generate"}, limit=2),
    ):
        with pytest.raises(UserError, match="NLI model, which predicts no tokens"):
            run()
    with pytest.raises(UserError, match="no few-shot examples"):
        evaluate_task(lm, "zsc_demo", limit=2, num_fewshot=2)
    with pytest.raises(UserError, match="no few-shot examples"):
        Classifier(lm, ["a", "b"], examples=[("Soup", "a"), ("Goal", "b")])
    with pytest.raises(UserError, match="no `prompt`"):
        Classifier(lm, LABELS, prompt="unifiedqa")
    with pytest.raises(UserError, match="no chat template"):
        Classifier(lm, LABELS, system_instruction="Be brief.")
    with pytest.raises(UserError, match="statement alone does not fit"):
        Classifier(lm, {"long": "word " * 200}).classify(["a"])


def test_scorer_argument_overrides_family(checkpoints, tmp_path):
    unnamed = save_classifier(tmp_path, ["LABEL_0", "LABEL_1", "LABEL_2"])
    with pytest.raises(UserError, match="scorer=nli"):
        Classifier(unnamed, LABELS)
    assert compute_scores(unnamed, scorer="nli") == pytest.approx(compute_scores(checkpoints["nli"]))
    expected = compute_similarities(SentenceTransformer(unnamed, device="cpu"))
    assert compute_scores(unnamed, scorer="embedding") == pytest.approx(expected, abs=1e-5)
    for checkpoint, scorer, message in [
        (unnamed, "reranker", "one output"),
        (unnamed, "nil", "Unknown scorer"),
        (checkpoints["embedding"], "nli", "classification head"),
        (checkpoints["embedding"], "reranker", "trained output layer"),
    ]:
        with pytest.raises(UserError, match=message):
            compute_scores(checkpoint, scorer=scorer)


def test_reward_model_is_not_recognized_as_reranker():
    config = AutoConfig.for_model("llama", architectures=["LlamaForSequenceClassification"], num_labels=1)
    assert resolve_family(config, None, {}) == "lm"
