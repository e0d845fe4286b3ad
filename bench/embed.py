"""Embeds the distinct questions of some files, in order, for the benchmarks.

Writes questions.txt, with one question per line, and vectors.f32: little-endian float32 rows of unit length.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from semcache.cli.console import InputError
from semcache.cli.embedding import PrecomputedEmbedder, load_embedder
from semcache.cli.replay import HEADERLESS_LOG_COLUMNS
from semcache.cli.tables import TableReader


def read_questions(path: Path) -> list[str]:
    columns = ["question", "question_a", "question_b"]
    rows = TableReader(path, [], columns, default_columns=HEADERLESS_LOG_COLUMNS).read_rows()
    return [text.replace("\n", " ") for row in rows for text in row.cells.values() if text]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub name (Xenova's run on ONNX), or an --embedder of `semcache`")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("files", type=Path, nargs="+", help="columns: question, or question_a and question_b")
    options = parser.parse_args()
    model, output_directory = options.model, options.output_directory
    spec = model if ":" in model else f"{'onnx' if model.startswith('Xenova/') else 'st'}:{model}"
    questions = list(dict.fromkeys(question for path in options.files for question in read_questions(path)))
    # The e5 models were trained with this prefix.
    embedder = PrecomputedEmbedder(load_embedder(spec, "query: " if "e5-" in model else ""), questions)
    vectors = np.stack([np.frombuffer(embedder.packed_vectors[question], "<f4") for question in questions])
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "questions.txt").write_text("\n".join(questions) + "\n", "utf-8")
    unit_vectors.astype("<f4").tofile(output_directory / "vectors.f32")
    print(f"wrote {len(questions):,} vectors of {vectors.shape[1]} dimensions to {output_directory}")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError, ImportError) as error:
        sys.exit(str(error))
