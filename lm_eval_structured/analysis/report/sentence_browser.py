"""The JSON data that `templates/sentences.js` displays."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lm_eval_structured.analysis.leaderboard import Leaderboard
from lm_eval_structured.analysis.report.section import iterate_tagging_logs


def build_sentence_data(leaderboards: Sequence[Leaderboard]) -> dict[str, Any] | None:
    """Return the sentences and predictions of all tagging logs, or None if there is no such log.

    Words and gold tags are stored once for all results on the same sentences.
    """
    corpora, results = {}, []
    for title, result, log in iterate_tagging_logs(leaderboards):
        if log.fingerprint not in corpora:
            gold_tags = [log.labels[label_id] for label_id in log.gold]
            corpora[log.fingerprint] = {"indices": log.sentence_indices, "sentences": log.sentences, "gold": gold_tags}
        # A correct tag is encoded as 0, which compresses well, and an incorrect one as its label id plus 1.
        dtype = "u1" if len(log.labels) < 255 else "<u2"
        error_codes = np.where(log.predicted == log.gold, 0, log.predicted + 1).astype(dtype)  # [runs, words]
        results.append(
            {
                "title": title,
                "corpus": log.fingerprint,
                "labels": log.labels,
                "runs": result.signature["runs"].split(","),
                "bytesPerCode": error_codes.itemsize,
                "errorCodes": base64.b64encode(zlib.compress(error_codes.tobytes(), 4)).decode(),
            }
        )
    return {"corpora": corpora, "results": results} if results else None
